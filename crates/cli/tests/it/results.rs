//! The result folder, `report` and `compare`. The model makes the results, so they repeat exactly.

use crate::support::{Launch, Ran, ackwise};
use std::fs;
use tempfile::TempDir;

const SCENARIO: &str = r#"
repeats = 4
[load]
rate = 200
duration = "3s"
[handler]
time = "20ms"
[[variant]]
name = "today"
baseline = true
[[variant]]
name = "twin"
"#;

/// A working folder with `orders.toml` in it.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        desk.write("orders.toml", SCENARIO);
        desk
    }

    #[track_caller]
    fn run(&self, arguments: &str, code: i32) -> Ran {
        ackwise(arguments).current_dir(self.0.path()).exits(code)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| fs::write(path, contents))
            .unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.0.path().join(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

#[test]
fn each_result_gets_a_new_folder_that_git_ignores() {
    let desk = Desk::new();
    let printed = desk.run("predict orders.toml --json", 0).json();
    desk.run("predict orders.toml --markdown", 0).says("| 2 | twin |");
    let folders = desk.list("results");
    assert_eq!(folders.len(), 2);
    assert!(
        folders
            .iter()
            .all(|name| name.starts_with(|c: char| c.is_ascii_digit()) && name.contains("-orders"))
    );
    let folder = format!("results/{}", folders[0]);
    assert_eq!(desk.list(&folder), ["cases.csv", "report.html", "result.json"]);
    assert_eq!(desk.run(&format!("report {folder} --json"), 0).json(), printed);
}

#[test]
fn only_an_earlier_result_is_overwritten() {
    let desk = Desk::new();
    for name in ["result.json", "cases.csv", "report.html"] {
        desk.write(&format!("{name}.d/{name}"), "mine");
        desk.run(&format!("predict orders.toml --out {name}.d"), 2).says("is in the way");
        assert_eq!(desk.read(&format!("{name}.d/{name}")), "mine");
    }
    desk.run("predict orders.toml --out orders.toml", 2).says("cannot write there");

    desk.write("out/notes.txt", "mine");
    desk.run("predict orders.toml --out out", 0);
    desk.write("out/latency/case-9-run-1.hlog", "stale");
    desk.run("predict orders.toml --out out --set expect.goodput=>9999", 1);
    assert_eq!(desk.list("out"), ["cases.csv", "notes.txt", "report.html", "result.json"]);
    assert!(desk.read("out/report.html").contains("Predicted to fail"));

    desk.run("report out --html out/result.json", 2).says("is in the way");
    desk.run("compare out --html orders.toml", 2).says("is in the way");
    assert_eq!(desk.read("orders.toml"), SCENARIO);
}

#[test]
fn report_draws_a_stored_result_again() {
    let desk = Desk::new();
    let first = desk.run("predict orders.toml --out out", 0);
    let drawn = desk.read("out/report.html");
    desk.write("shipped/result.json", desk.read("out/result.json"));
    assert_eq!(desk.run("report shipped", 0).stdout, first.stdout);
    assert_eq!(desk.read("shipped/report.html"), drawn);
    assert_eq!(desk.read("shipped/cases.csv"), desk.read("out/cases.csv"));

    // As PowerShell's `>` saves it.
    let text = format!("\u{feff}{}", desk.run("report out --json", 0).stdout.replace('\n', "\r\n"));
    desk.write("saved.json", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    for _again in 0..2 {
        desk.run("report saved.json --html page.html --svg pictures --out copy", 0);
    }
    assert_eq!([desk.read("page.html"), desk.read("copy/report.html")], [&*drawn; 2]);
    assert!(desk.read("pictures/latency.svg").starts_with("<svg"));

    desk.run("report orders.toml", 2).says("not an Ackwise result");
    desk.run("report pictures", 2).says("result.json");
}

#[test]
fn compare_sets_the_exit_code() {
    let desk = Desk::new();
    for (name, change) in [
        ("before", "seed=1"),
        ("slower", "handler.time=22ms"),
        ("busier", "load.rate=300"),
        ("once", "repeats=1"),
    ] {
        desk.run(&format!("predict orders.toml --out {name} --set {change}"), 0);
    }
    let same = desk.run("compare before --margin 5% --json", 0).json();
    assert_eq!(
        (&same["verdict"], &same["pairs"][0]["finding"]),
        (&"passed".into(), &"same".into())
    );
    desk.run("compare before --baseline 2 --markdown", 0).says("today against twin: same");

    desk.run("compare before slower --html change.html", 1).says("handler.time 20ms → 22ms");
    assert!(desk.read("change.html").contains("candidate: twin"));
    desk.run("compare slower before", 0).says("today: better");
    desk.run("compare before slower --margin 15%", 0).says("The gate passed");
    desk.run("compare before slower --metric goodput,latency_p50_ms=1ms", 1)
        .says("The gate failed");
    desk.run("compare before busier", 3).says("another load (load.rate 200 → 300)");
    desk.run("compare once", 0).says("one run says nothing about noise");
    desk.run("compare once --margin 5%", 3);

    desk.run("compare before --margin 5", 2).says("write 5%");
    desk.run("compare before --baseline nobody", 2).says("\"today\"");
    desk.run("compare before missing", 2).says("cannot read missing");
}

#[test]
fn the_report_of_a_search_names_its_own_command() {
    let desk = Desk::new();
    let scenario = "[load]\nduration = '2s'\n[workers]\nclient = 'ackwise'\n[expect]\nlatency_p99_ms = '< 100'";
    desk.write("plan.toml", scenario);
    desk.run("capacity plan.toml --model --out out --workers-for 3x --headroom=10%", 0);
    let drawn = desk.read("out/report.html");
    assert!(
        drawn.contains("ackwise capacity plan.toml --model --workers-for 3x '--headroom=10%'<")
    );
    desk.run("report out", 0);
    assert_eq!(desk.read("out/report.html"), drawn);
}
