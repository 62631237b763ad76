use ackwise_delivery::ConsumerSettings;
use ackwise_sandbox::testing;
use ackwise_snapshot::{Change, Saved, Target, shell_command};
use std::process::Command;
use std::time::Duration;

fn settings(backoff: &[u64], max_deliver: Option<u32>, window: Option<u32>) -> ConsumerSettings {
    let backoff: Vec<_> = backoff.iter().copied().map(Duration::from_millis).collect();
    let ack_wait = backoff.first().copied().unwrap_or(Duration::from_secs(20));
    ConsumerSettings { ack_wait, backoff, max_deliver, max_ack_pending: window }
}

fn shell(line: &str, folder: &std::path::Path, url: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-c", line]).current_dir(folder).env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", folder).env("NATS_URL", url);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn names_reach_a_command_as_plain_text() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["a'b\"c", "$(echo)`echo`;|&", "*", "~"];
    let printed = shell(&shell_command("printf '%s\\n'", &names, &[]), folder.path(), "");
    assert_eq!(printed.lines().collect::<Vec<_>>(), names);
    assert_eq!(shell_command("nats", &["-x"], &["--force"]), "nats --force -- -x");
}

#[test]
fn the_nack_resource_of_a_change_reads_back_as_its_settings() {
    let (old, new) = (settings(&[], None, None), settings(&[1500, 60_000], Some(4), Some(9)));
    let target = Target { stream: "JOBS", consumer: "no: #x", config: None };
    assert_eq!(Change::new(target, &old, &old), None);
    let change = Change::new(target, &old, &new).unwrap();
    for (edit, expected) in [(change.apply, new), (change.rollback, old)] {
        assert_eq!(Saved::parse(&edit.nack).unwrap().settings(Some("no: #x")).unwrap(), expected);
    }
}

#[test]
#[ignore = "needs the nats CLI and jq"]
fn a_change_and_its_rollback_work_under_the_real_cli() {
    let (server, folder) = (testing::server(), tempfile::tempdir().unwrap());
    let run = |line: &str| shell(line, folder.path(), &server.url());
    run("nats stream add JOBS --subjects 'jobs.>' --defaults");
    run(
        "nats consumer add JOBS mail --pull --filter jobs.mail --wait 20s --max-pending 50 --defaults",
    );
    let read = || Saved::parse(&run("nats consumer info JOBS mail --json")).unwrap();
    let changes = [
        (settings(&[1500, 60_000], Some(4), Some(50)), true),
        (settings(&[700, 900], None, None), false),
        (settings(&[], Some(3), Some(7)), false),
    ];
    for (new, has_config) in changes {
        let before = read();
        let old = before.settings(None).unwrap();
        let config = before.consumers[0].config.as_ref().filter(|_| has_config);
        let change =
            Change::new(Target { stream: "JOBS", consumer: "mail", config }, &old, &new).unwrap();
        for (edit, expected) in
            [(&change.apply, &new), (&change.rollback, &old), (&change.apply, &new)]
        {
            run(&edit.command);
            assert_eq!(&read().settings(None).unwrap(), expected, "{}", edit.command);
        }
    }
    let pasted = Saved::parse(&run("nats consumer info JOBS mail")).unwrap();
    assert_eq!(pasted.settings(None).unwrap(), read().settings(None).unwrap());
    assert_eq!(pasted.consumers[0].config.as_ref().unwrap().filter_subjects, ["jobs.mail"]);
}

#[test]
#[ignore = "needs the nats CLI and jq"]
fn the_runbook_restores_its_saved_file_with_and_without_backoff() {
    let page = std::fs::read_to_string("../../docs/runbook.md").unwrap();
    let save = page.lines().find(|line| line.ends_with("> shipping-old.json")).unwrap();
    let section = page.split_once("## 4. Roll back").unwrap().1;
    let restore = section.split("```sh").nth(1).unwrap().split("```").next().unwrap();
    let (server, folder) = (testing::server(), tempfile::tempdir().unwrap());
    let run = |line: &str| shell(line, folder.path(), &server.url());
    run("nats stream add ORDERS --subjects 'orders.>' --defaults");
    run("nats consumer add ORDERS shipping --pull --defaults");
    let read = || {
        let info = run("nats consumer info ORDERS shipping --json");
        Saved::parse(&info).unwrap().settings(None).unwrap()
    };
    let set = |new: &ConsumerSettings| {
        let target = Target { stream: "ORDERS", consumer: "shipping", config: None };
        Change::new(target, &read(), new).map(|change| run(&change.apply.command));
    };
    let (plain, stepped) = (settings(&[], None, Some(64)), settings(&[500, 900], Some(5), Some(9)));
    let other = settings(&[700, 800], Some(4), Some(7));
    for (old, new) in [(&stepped, &plain), (&stepped, &other), (&plain, &stepped)] {
        set(old);
        run(save);
        set(new);
        assert_eq!(&read(), new);
        run(restore);
        assert_eq!(&read(), old);
    }
}
