//! Starting at login, and the app's name with the system. The system's own entry is the only record.

use std::io;

pub const APP_ID: &str = "app.purser.desktop";
const BACKGROUND: &str = "--background";

pub fn is_enabled() -> bool {
    entry::exists()
}

/// The entry starts this program with the port and the data folder that it has now.
pub fn enable(port: u16, home: &std::path::Path) -> io::Result<()> {
    let (program, port) = (std::env::current_exe()?, port.to_string());
    let words = [
        &program.to_string_lossy(),
        BACKGROUND,
        "--port",
        &port,
        "--home",
        &home.to_string_lossy(),
    ];
    entry::write(&words)
}

pub fn disable() -> io::Result<()> {
    if is_enabled() { entry::remove() } else { Ok(()) }
}

#[cfg(not(windows))]
mod entry {
    use std::path::PathBuf;
    use std::{fs, io};

    use super::APP_ID;

    fn path() -> io::Result<PathBuf> {
        let path = if cfg!(target_os = "macos") {
            dirs::home_dir().map(|home| home.join(format!("Library/LaunchAgents/{APP_ID}.plist")))
        } else {
            dirs::config_dir().map(|config| config.join("autostart/purser-desktop.desktop"))
        };
        path.ok_or_else(|| io::Error::other("there is no home folder"))
    }

    pub fn exists() -> bool {
        path().is_ok_and(|path| path.exists())
    }

    pub fn write(command: &[&str]) -> io::Result<()> {
        let path = path()?;
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let text = if cfg!(target_os = "macos") { launch_agent } else { desktop_entry };
        fs::write(path, text(command))
    }

    pub fn remove() -> io::Result<()> {
        fs::remove_file(path()?)
    }

    fn launch_agent(command: &[&str]) -> String {
        let string = |word: &&str| {
            format!("<string>{}</string>", word.replace('&', "&amp;").replace('<', "&lt;"))
        };
        format!(
            r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
<key>Label</key><string>{APP_ID}</string>
<key>ProgramArguments</key><array>{}</array>
<key>RunAtLoad</key><true/>
</dict></plist>
"#,
            command.iter().map(string).collect::<String>()
        )
    }

    fn desktop_entry(command: &[&str]) -> String {
        // The file's own escapes are undone first, and then those of the command line.
        const ESCAPES: [(char, &str); 6] = [
            ('\\', r"\\\\"),
            ('"', r#"\\""#),
            ('`', r"\\`"),
            ('$', r"\\$"),
            ('%', "%%"),
            ('\n', r"\n"),
        ];
        let quoted = |word: &&str| {
            let escape =
                |word: String, (plain, escaped): &(char, &str)| word.replace(*plain, escaped);
            format!("\"{}\"", ESCAPES.iter().fold((*word).to_owned(), escape))
        };
        let exec = command.iter().map(quoted).collect::<Vec<_>>().join(" ");
        format!(
            "[Desktop Entry]\nType=Application\nName=Purser\nIcon=purser-desktop\nExec={exec}\n"
        )
    }
}

#[cfg(windows)]
mod entry {
    use std::io;

    use windows_registry::CURRENT_USER;

    const RUN: &str = r"Software\Microsoft\Windows\CurrentVersion\Run";
    const NAME: &str = "Purser";

    pub fn exists() -> bool {
        CURRENT_USER.open(RUN).and_then(|run| run.get_string(NAME)).is_ok()
    }

    pub fn write(command: &[&str]) -> io::Result<()> {
        // A backslash before the closing quote would escape it.
        let quoted =
            |word: &&str| format!("\"{word}{}\"", if word.ends_with('\\') { "\\" } else { "" });
        let line = command.iter().map(quoted).collect::<Vec<_>>().join(" ");
        Ok(CURRENT_USER.create(RUN)?.set_string(NAME, line)?)
    }

    pub fn remove() -> io::Result<()> {
        Ok(CURRENT_USER.create(RUN)?.remove_value(NAME)?)
    }
}

/// Windows drops a toast whose app id it does not know, and a build from source has no installer.
#[cfg(windows)]
pub fn register_app_id() -> io::Result<()> {
    let key = format!(r"Software\Classes\AppUserModelId\{APP_ID}");
    Ok(windows_registry::CURRENT_USER.create(key)?.set_string("DisplayName", "Purser")?)
}
