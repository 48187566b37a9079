//! The help of every command, its examples, and the completions.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::process::Command;

use crate::support::{BINARY, Run, Sandbox, field};

/// The words of each command below `words`, with its help.
fn commands(sandbox: &Sandbox, words: &str) -> Vec<(String, String)> {
    let help = sandbox.output(format!("{words} --help"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next()).filter(|it| *it != "help");
    let mut all: Vec<_> =
        names.flat_map(|name| commands(sandbox, format!("{words} {name}").trim())).collect();
    all.extend((!words.is_empty()).then(|| (words.to_owned(), help.clone())));
    all
}

fn examples(help: &str) -> Vec<&str> {
    let lines = help.lines().skip_while(|line| !line.starts_with("Example"));
    let lines = lines.map(|line| line.trim_start_matches("Example:").trim());
    lines.filter(|line| line.starts_with("cullet ") || line.contains("| cullet ")).collect()
}

/// `example` with the host of each URL replaced, so that nothing but the test's own is called.
fn aimed_at(example: &str, address: &str) -> String {
    let example = example.replace("https://", "http://");
    let mut parts = example.split("http://");
    let start = parts.next().unwrap().to_owned();
    parts.fold(start, |line, part| {
        let end = part.find(['/', ' ', '\'', '"']).unwrap_or(part.len());
        format!("{line}http://{address}{}", &part[end..])
    })
}

#[test]
fn every_command_has_an_example_and_every_example_parses() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.output("--version"), format!("cullet {}\n", env!("CARGO_PKG_VERSION")));
    let did = field(&sandbox.report("init"), "did");
    let cid = field(&sandbox.feed("block put", "hello"), "cid");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n");
            let _ = std::io::copy(&mut stream, &mut std::io::sink());
        }
    });
    for folder in [".local/share/bash-completion/completions", ".config/fish/completions"] {
        fs::create_dir_all(sandbox.path(folder)).unwrap();
    }

    let commands = commands(&sandbox, "");
    assert!(commands.len() > 50);
    for (words, help) in &commands {
        let examples = examples(help);
        let shows_it = |line: &&str| line.contains(&format!("cullet {words}"));
        assert!(examples.iter().any(shows_it), "`cullet {words} --help` has no example of it");
        for example in examples {
            // With no store to be had, a command that parses fails at once, but not with status 2.
            let cullet = format!("cullet() {{ '{BINARY}' \"$@\"; echo \"status $?\" >&2; }}");
            let line = aimed_at(example, &address);
            let mut shell = Command::new("/bin/bash");
            shell.env_clear().current_dir(sandbox.root());
            shell
                .envs([("CID", &cid), ("DID", &did), ("OLD_DID", &did)])
                .env("HOME", sandbox.root());
            let shell =
                Run::new(shell).env("PATH", "/dev/null").env("CULLET_STORE", "/dev/null/store");
            let ran = shell.args(["--norc", "-c", &format!("{cullet}\n{line}\nwait")]).run();
            let statuses: Vec<_> =
                ran.stderr.lines().filter_map(|it| it.strip_prefix("status ")).collect();
            let parsed = statuses.iter().all(|status| ["0", "1"].contains(status));
            assert!(parsed && !statuses.is_empty(), "{example}\n{}", ran.stderr);
        }
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::new();
    let script = sandbox.output("completions bash");
    let complete = |words: &str, last: &str| {
        let typed =
            format!("COMP_WORDS=(cullet {words} {last}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))");
        let ask = format!("_cullet cullet {last} ''; echo \"${{COMPREPLY[@]}}\"");
        Run::new(Command::new("bash")).stdin(format!("{script}\n{typed}\n{ask}")).ok().line()
    };
    assert_eq!(complete("", "snap"), "snapshot");
    assert_eq!(complete("snapshot", "--dry"), "--dry-run");
    for shell in ["zsh", "fish"] {
        sandbox.cullet(format!("completions {shell}")).ok().prints("allow-mass-removal");
    }
    assert!(!sandbox.store().exists());
}
