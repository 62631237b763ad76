//! Keeps the examples in `--help` and in the docs true.

use crate::Cli;
use crate::scenario::{built_in, parse};
use ackwise_experiment::scenario::{Plan, Scenario, Source};
use clap::{ArgMatches, CommandFactory};
use std::fs;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let read = |path: PathBuf| (path.clone(), fs::read_to_string(path).unwrap());
    pages.chain([root().join("README.md")]).map(read).collect()
}

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Checks each `ackwise` command in some shell text, and tells how many there were.
#[track_caller]
fn check_commands(text: &str) -> usize {
    let mut count = 0;
    for line in text.replace("\\\n", " ").lines().filter(|line| line.contains("ackwise ")) {
        let words = shlex::split(line).unwrap_or_default();
        for command in words.split(|word| ["|", "||", "&&", "&", ";"].contains(&word.as_str())) {
            let command = command.iter().skip_while(|word| word.contains('=') || *word == "$");
            let command: Vec<_> = command
                .take_while(|word| !word.starts_with(['>', '<']) && !word.starts_with("2>"))
                .collect();
            if command.first().is_some_and(|program| *program == "ackwise") {
                count += 1;
                match Cli::command().try_get_matches_from(command) {
                    Ok(matches) => check_built_in_scenario(&matches),
                    Err(error) => assert!(!error.use_stderr(), "{line}\n{error}"),
                }
            }
        }
    }
    count
}

fn check_built_in_scenario(matches: &ArgMatches) {
    let Some((_, arguments)) = matches.subcommand() else { return };
    let Ok(Some(path)) = arguments.try_get_one::<PathBuf>("scenario") else { return };
    let name = path.to_string_lossy();
    let name =
        name.strip_prefix("bench-scenarios/").map_or(&*name, |file| file.trim_end_matches(".toml"));
    if !name.contains('.') {
        let overrides =
            arguments.get_many::<String>("set").into_iter().flatten().cloned().collect();
        parse(name, built_in(name).unwrap(), overrides).unwrap_or_else(|error| panic!("{error}"));
    }
}

#[test]
fn every_help_has_an_example_that_parses() {
    let mut commands = vec![Cli::command()];
    while let Some(command) = commands.pop() {
        let help = command.get_after_help().or(command.get_after_long_help());
        let examples = check_commands(&help.map(ToString::to_string).unwrap_or_default());
        assert!(examples > 0, "`{}` has no example", command.get_name());
        commands.extend(command.get_subcommands().cloned());
    }
}

#[test]
fn the_commands_in_the_docs_parse() {
    let pages = pages();
    let shell = pages
        .iter()
        .flat_map(|(_, page)| ["sh", "console"].map(|kind| blocks(page, kind)))
        .flatten();
    assert!(shell.map(check_commands).sum::<usize>() > 30);
}

#[test]
fn the_scenarios_in_the_docs_load() {
    let folder = tempfile::tempdir().unwrap();
    let mut count = 0;
    for (path, page) in pages() {
        for text in blocks(&page, "toml").filter(|text| !text.contains("[dependencies]")) {
            for file in text
                .split("from")
                .skip(1)
                .filter_map(|rest| rest.split_once("= \"")?.1.split('"').next())
            {
                let file = folder.path().join(file);
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, r#"{"durable_name": "shipping", "ack_policy": "explicit"}"#)
                    .unwrap();
            }
            let source = Source {
                name: path.display().to_string(),
                text: text.into(),
                overrides: Vec::new(),
            };
            Plan::parse(source, folder.path()).unwrap_or_else(|error| panic!("{error}"));
            count += 1;
        }
    }
    assert!(count > 5);
}

#[test]
fn every_scenario_key_is_documented() {
    let docs: String = pages().into_iter().map(|(_, page)| page).collect();
    let schema = Scenario::json_schema();
    let tables = schema["$defs"].as_object().unwrap().values().chain([&schema]);
    for key in
        tables.filter_map(|table| table["properties"].as_object()).flat_map(|keys| keys.keys())
    {
        let forms = [format!("{key}`"), format!("{key} = "), format!("{key}]")];
        assert!(forms.iter().any(|form| docs.contains(form)), "{key}");
    }
}

#[test]
fn the_links_in_the_docs_lead_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for (path, page) in pages() {
        let prose: String = page.split("```").step_by(2).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", path.display());
            if !section.is_empty() {
                let target = fs::read_to_string(target).unwrap();
                let found =
                    target.lines().any(|line| line.starts_with('#') && anchor(line) == section);
                assert!(found, "{}: {link}", path.display());
            }
        }
    }
}
