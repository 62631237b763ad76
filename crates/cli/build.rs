//! Builds the shipped scenarios into the binary.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let mut files = Vec::new();
    for entry in fs::read_dir("scenarios")? {
        let file = entry?.file_name().to_string_lossy().into_owned();
        files.extend(file.strip_suffix(".toml").map(str::to_owned));
    }
    files.sort_by_key(|name| (name != "tour", name.clone()));
    let row = |name| {
        format!(
            r#"("{name}", include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios/{name}.toml"))),"#
        )
    };
    let rows: String = files.iter().map(row).collect();
    fs::write(Path::new(&env::var("OUT_DIR")?).join("scenarios.rs"), format!("&[{rows}]"))?;
    println!("cargo::rerun-if-changed=scenarios");
    Ok(())
}
