//! Draws the menu and the icon in the system tray.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use purser_core::view::{Approval, CardView, Surface};
use purser_core::words;
use tauri::image::Image;
use tauri::menu::{IsMenuItem, Menu, MenuItem, PredefinedMenuItem, Submenu};
use tauri::tray::{MouseButton, TrayIcon, TrayIconBuilder, TrayIconEvent};
use tauri::{AppHandle, Wry, include_image};

use crate::action::Action;
use crate::menu::{Layout, Row};
use crate::shell::Shell;

const ID: &str = "purser";

pub struct Tray {
    icon: TrayIcon,
    layout: Layout,
    /// A click counts only if it is on an enabled item of these.
    shown: Arc<Mutex<Vec<Row>>>,
    waiting: usize,
}

impl Tray {
    pub fn show(shell: &Shell) -> tauri::Result<Self> {
        let shown = Arc::<Mutex<Vec<Row>>>::default();
        let (rows, menu_shell, icon_shell) = (shown.clone(), shell.clone(), shell.clone());
        let icon = TrayIconBuilder::with_id(ID)
            .icon_templated(picture(false))
            .tooltip("Purser")
            .on_menu_event(move |_, click| {
                if let Some(action) = Row::find(&rows.lock(), click.id().as_ref()) {
                    action.clone().start(&menu_shell, Surface::Tray);
                }
            })
            .on_tray_icon_event(move |_, event| {
                // Elsewhere a left click opens the menu.
                if cfg!(target_os = "linux")
                    && matches!(event, TrayIconEvent::Click { button: MouseButton::Left, .. })
                {
                    Action::Open.start(&icon_shell, Surface::Tray);
                }
            })
            .build(&shell.app)?;
        Ok(Self { icon, layout: Layout::default(), shown, waiting: 0 })
    }

    pub fn update(&mut self, waiting: &[Approval], cards: &[CardView], phone: Option<Row>) {
        self.layout.phone = phone;
        let rows = self.layout.rows(waiting, cards, Instant::now());
        if let Err(error) = self.draw_menu(rows).and_then(|()| self.draw_icon(waiting.len())) {
            tracing::warn!(%error, "could not update the tray");
        }
    }

    pub fn start_afresh(&mut self, play_money: bool) {
        self.shown.lock().clear();
        self.layout = Layout::of_wallet(play_money);
    }

    pub fn next_update(&self) -> Option<Instant> {
        self.layout.next_change()
    }

    fn draw_menu(&self, rows: Vec<Row>) -> tauri::Result<()> {
        if *self.shown.lock() == rows {
            return Ok(());
        }
        let app = self.icon.app_handle();
        let menu = Menu::new(app)?;
        rows.iter().try_for_each(|row| menu.append(&*native(app, row)?))?;
        *self.shown.lock() = rows;
        self.icon.set_menu(Some(menu))
    }

    fn draw_icon(&mut self, waiting: usize) -> tauri::Result<()> {
        if waiting == self.waiting {
            return Ok(());
        }
        self.icon.set_icon_templated(Some(picture(waiting > 0)))?;
        self.icon.set_tooltip(Some(match waiting {
            0 => "Purser".to_owned(),
            count => format!("Purser: {} waiting", words::counted(count as u64, "request")),
        }))?;
        self.waiting = waiting;
        Ok(())
    }
}

fn picture(waiting: bool) -> Image<'static> {
    match (waiting, cfg!(target_os = "macos")) {
        (false, false) => include_image!("icons/tray.png"),
        (true, false) => include_image!("icons/tray-waiting.png"),
        (false, true) => include_image!("icons/tray-template.png"),
        (true, true) => include_image!("icons/tray-waiting-template.png"),
    }
}

fn native(app: &AppHandle, row: &Row) -> tauri::Result<Box<dyn IsMenuItem<Wry>>> {
    // One ampersand would make the next letter a shortcut.
    let literal = |label: &str| label.replace('&', "&&");
    let no_shortcut = None::<&str>;
    Ok(match row {
        Row::Text(label) => Box::new(MenuItem::new(app, literal(label), false, no_shortcut)?),
        Row::Item { label, action, enabled } => {
            Box::new(MenuItem::with_id(app, action.id(), literal(label), *enabled, no_shortcut)?)
        }
        Row::Submenu { label, rows } => {
            let submenu = Submenu::new(app, literal(label), true)?;
            rows.iter().try_for_each(|row| submenu.append(&*native(app, row)?))?;
            Box::new(submenu)
        }
        Row::Separator => Box::new(PredefinedMenuItem::separator(app)?),
    })
}

/// Whether the owner can see the icon. Asked each time, since a panel can come and go.
pub async fn is_visible(shell: &Shell) -> bool {
    shell.app.tray_by_id(ID).is_some() && has_host().await
}

#[cfg(target_os = "linux")]
async fn has_host() -> bool {
    const WATCHER: &str = "org.kde.StatusNotifierWatcher";
    let ask = async {
        let bus = zbus::Connection::session().await?;
        let watcher = zbus::Proxy::new(&bus, WATCHER, "/StatusNotifierWatcher", WATCHER).await?;
        watcher.get_property::<bool>("IsStatusNotifierHostRegistered").await
    };
    matches!(tokio::time::timeout(std::time::Duration::from_secs(2), ask).await, Ok(Ok(true)))
}

#[cfg(not(target_os = "linux"))]
async fn has_host() -> bool {
    true
}
