//! The server as a process, under schemathesis and curl.

use std::process::Command;

use crate::support::{Run, Sandbox, eventually};

fn tool(sandbox: &Sandbox, words: impl AsRef<str>) -> Run {
    let mut words = words.as_ref().split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(sandbox.root()).env("NO_PROXY", "*");
    Run::new(command)
}

/// Writes `cert.pem` and `key.pem`, for 127.0.0.1.
pub fn make_certificate(sandbox: &Sandbox) {
    let subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem";
    tool(sandbox, format!("openssl req -x509 {key} {subject} -out cert.pem")).ok();
}

#[test]
fn schemathesis_finds_no_server_error_and_no_undocumented_answer() {
    let sandbox = Sandbox::new();
    // The examples in the document name this dataset.
    sandbox.write("oil.csv", "Date,Price\n2026-02-27,70.05\n");
    sandbox.cullet("create oil oil.csv --key Date").ok();
    let server = sandbox.serve("");
    let checks = "not_a_server_error,status_code_conformance,response_schema_conformance";
    // A feed never ends, and the tool waits for the end of every answer.
    let options = "--exclude-path-regex ^/v1/.*/events$ --max-examples 20 --seed 1 --generation-database none \
                   --phases examples,coverage,fuzzing --suppress-health-check all --no-color";
    let run = tool(
        &sandbox,
        format!("schemathesis run {}/openapi.json -c {checks} {options}", server.url),
    );
    let ran = run.arg("--header").arg(format!("Authorization: Bearer {}", server.token)).run();
    assert_eq!(ran.status, Some(0), "{}{}", ran.text(), ran.stderr);
    sandbox.cullet("verify oil").ok();
}

#[test]
fn tls_speaks_both_protocols_and_a_signal_stops_the_server_with_no_token_logged() {
    let (sandbox, token) = (Sandbox::new(), "a-token-from-the-environment");
    sandbox.cullet("init").ok();
    make_certificate(&sandbox);
    let serve = || {
        sandbox
            .cullet("serve --listen 127.0.0.1:0 --log debug --tls-cert cert.pem --tls-key key.pem")
    };
    serve().env("CULLET_TOKEN", "").exits(1).says("CULLET_TOKEN");
    assert_eq!(sandbox.cullet("token").env("CULLET_TOKEN", token).ok().line(), token);

    let mut daemon = serve().env("CULLET_TOKEN", token).daemon();
    let url = daemon.wait_for("listening on ");
    for version in ["2", "1.1"] {
        let curl =
            format!("curl --silent --cacert cert.pem --http{version} --oauth2-bearer {token}");
        let report = "--output reply --write-out %{http_version},%{http_code}";
        let put = tool(&sandbox, format!("{curl} {report} --data hello {url}/v1/blocks")).ok();
        assert_eq!(put.text(), format!("{version},201"));
        std::fs::write(sandbox.path("large"), vec![b'x'; 300_000]).unwrap();
        let wrong = format!("{curl}-wrong {report} --data-binary @large {url}/v1/blocks");
        assert_eq!(tool(&sandbox, wrong).ok().text(), format!("{version},401"));
        tool(
            &sandbox,
            format!("curl --silent --fail --cacert cert.pem --http{version} {url}/v1/datasets"),
        )
        .ok();
    }
    tool(&sandbox, format!("kill -TERM {}", daemon.child.id())).ok();
    assert!(eventually("the server to stop", || daemon.child.try_wait().unwrap()).success());
    assert!(daemon.log().contains("/v1/blocks") && !daemon.log().contains(token));
}
