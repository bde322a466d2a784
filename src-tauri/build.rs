//! Builds `ui/` for wasm into `ui/dist`, which Tauri then embeds.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use wasm_bindgen_cli_support::Bindgen;

const TOOLCHAIN_VARIABLE: &str = "PURSER_WASM_TOOLCHAIN";
const ICON: &str = "icons/icon.svg";
const INPUTS: [&str; 7] =
    ["ui/src", "ui/static", "ui/.cargo", "ui/Cargo.toml", "ui/Cargo.lock", "crates/core/src", ICON];

fn main() -> Result<()> {
    for input in INPUTS {
        println!("cargo::rerun-if-changed={input}");
    }
    println!("cargo::rerun-if-env-changed={TOOLCHAIN_VARIABLE}");

    let wasm = compile_ui(env::var("PROFILE")? == "release")?;
    let dist = Path::new("ui/dist");
    if dist.exists() {
        fs::remove_dir_all(dist)?;
    }
    Bindgen::new()
        .input_path(wasm)
        .web(true)?
        .omit_default_module_path(false)
        .demangle(false)
        .remove_name_section(true)
        .generate(dist)?;
    for file in fs::read_dir("ui/static")? {
        let file = file?;
        fs::copy(file.path(), dist.join(file.file_name()))?;
    }
    fs::copy(ICON, dist.join("icon.svg"))?;

    tauri_build::try_build(tauri_build::Attributes::new())
}

fn compile_ui(release: bool) -> Result<PathBuf> {
    let mut cargo = ui_cargo()?;
    cargo.current_dir("ui").args(["build", "--locked", "--target-dir", "target"]);
    cargo.args(release.then_some("--release"));
    let status = cargo.status().context("could not start cargo for the UI")?;
    ensure!(
        status.success(),
        "the UI did not build. If the wasm target is missing, run `rustup target add \
         wasm32-unknown-unknown`, or point {TOOLCHAIN_VARIABLE} at a toolchain that has it"
    );
    let profile = if release { "release" } else { "debug" };
    Ok(format!("ui/target/wasm32-unknown-unknown/{profile}/purser-ui.wasm").into())
}

/// A cargo that has none of the outer build's flags, wrappers or target.
fn ui_cargo() -> Result<Command> {
    let toolchain = env::var_os(TOOLCHAIN_VARIABLE).filter(|folder| !folder.is_empty());
    let bin = toolchain.map(|folder| Path::new(&folder).join("bin"));
    let mut cargo = match &bin {
        Some(bin) => Command::new(bin.join("cargo")),
        None => Command::new(env::var_os("CARGO").context("CARGO is not set")?),
    };
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(is_of_outer_build) {
            cargo.env_remove(name);
        }
    }
    if let Some(bin) = bin {
        cargo.env("RUSTC", bin.join("rustc"));
        if cfg!(unix) {
            // A relocated toolchain may name a linker of its own for build scripts and macros.
            let host = env::var("HOST")?.to_uppercase().replace('-', "_");
            cargo.env(format!("CARGO_TARGET_{host}_LINKER"), "cc");
        }
    }
    Ok(cargo)
}

fn is_of_outer_build(variable: &str) -> bool {
    const BUILD: [&str; 8] = [
        "CARGO",
        "__CARGO",
        "CLIPPY",
        "RUSTC",
        "RUSTDOC",
        "RUSTFLAGS",
        "LD_LIBRARY_PATH",
        "OUT_DIR",
    ];
    // Where crates come from, and the job server, which keeps both builds within the cores.
    const SHARED: [&str; 5] =
        ["CARGO_HOME", "CARGO_HTTP_", "CARGO_NET_", "CARGO_REGISTR", "CARGO_MAKEFLAGS"];
    let is_among = |prefixes: &[&str]| prefixes.iter().any(|prefix| variable.starts_with(prefix));
    is_among(&BUILD) && !is_among(&SHARED)
}
