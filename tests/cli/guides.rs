//! Runs the commands of `docs/guides` as a reader would type them.
//!
//! A guide's `sh` blocks run in order in one shell, in a folder that holds `examples/`. The lines
//! of a `text` block after one must be among its output, where `...` stands for anything.
//! `GUIDE=audit` runs only the guides with that in their name.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use crate::support::{BINARY, Run, Sandbox, copy_folder, files_in, read};

const ADDRESS: &str = "127.0.0.1:7450";
const BLOCK_END: &str = "-- end of block --\n";

#[derive(Default)]
struct Step {
    commands: String,
    expected: String,
}

fn steps(guide: &str) -> Vec<Step> {
    let (mut steps, mut previous) = (Vec::<Step>::new(), "");
    for block in guide.split("\n```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        match (previous, language) {
            (_, "sh") => steps.push(Step { commands: text.to_owned(), ..Step::default() }),
            ("sh", "text") => steps.last_mut().unwrap().expected = text.to_owned(),
            _ => {}
        }
        previous = language;
    }
    steps
}

/// A reader sees when a server is ready, and stops it afterwards. A script must be told to.
fn script(steps: &[Step], port: u16) -> String {
    let mut script = "set -euo pipefail\nexec 2>&1\n".to_owned();
    script += "trap 'for job in $(jobs -p); do kill $job || true; done; wait' EXIT\n";
    for step in steps {
        for line in step.commands.lines() {
            script += &format!("{line}\n");
            if line.contains(" serve") && line.ends_with('&') {
                assert!(line.contains("--listen"), "{line} would take a port that may be in use");
                script += &format!(
                    "until (: </dev/tcp/127.0.0.1/{port}) 2>&-; do kill -0 $!; sleep 0.05; done\n"
                );
            }
        }
        script += &format!("printf -- '\\n{BLOCK_END}'\n");
    }
    script
}

fn fits(pattern: &str, line: &str) -> bool {
    let Some((start, rest)) = pattern.split_once("...") else { return pattern == line };
    let Some(line) = line.strip_prefix(start) else { return false };
    (0..=line.len()).filter_map(|skipped| line.get(skipped..)).any(|end| fits(rest, end))
}

fn follow(path: &Path) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let guide = String::from_utf8(read(path)).unwrap();
    let steps = steps(&guide.replace(ADDRESS, &format!("127.0.0.1:{port}")));
    assert!(steps.iter().any(|step| !step.expected.is_empty()), "{path:?} shows no output");

    let sandbox = Sandbox::new();
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples"), &sandbox.path("examples"));
    let binaries = Path::new(BINARY).parent().unwrap().display();
    let mut shell = Command::new("bash");
    shell.env_clear().current_dir(sandbox.root()).arg("-c").arg(script(&steps, port));
    let shell = Run::new(shell).env("PATH", format!("{binaries}:/usr/bin:/bin"));
    let ran = shell.env("CULLET_STORE", sandbox.store()).run();

    let outputs: Vec<_> = ran.text().split(BLOCK_END).collect();
    if let Some(step) = steps.get(outputs.len() - 1) {
        panic!("{path:?}:\n{}\nfailed with\n{}", step.commands, outputs[outputs.len() - 1]);
    }
    for (Step { commands, expected }, output) in steps.iter().zip(outputs) {
        let mut lines = output.lines();
        for pattern in expected.lines() {
            let found = lines.any(|line| fits(pattern, line.trim_end()));
            assert!(found, "{path:?}:\n{commands}\ndid not print\n{pattern}\nin\n{output}");
        }
    }
}

#[test]
fn every_guide_does_what_it_says() {
    let wanted = std::env::var("GUIDE").unwrap_or_default();
    let mut guides = files_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/guides"));
    guides.retain(|path| path.file_name().unwrap().to_string_lossy().contains(&wanted));
    assert!(!guides.is_empty());
    guides.iter().for_each(|path| follow(path));
}

#[test]
fn only_three_dots_stand_for_other_text() {
    assert!(fits("head ...4i...", "head bafyr4ié") && fits("...", ""));
    assert!(!fits("rows 3", "rows 30") && !fits("a...c", "abcd") && !fits("b...", "ab"));
}
