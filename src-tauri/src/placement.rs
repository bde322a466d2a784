//! The main window opens where it was left.

use serde::{Deserialize, Serialize};
use tauri::{AppHandle, LogicalPosition, LogicalSize, Manager, WebviewWindowBuilder, Wry};

use crate::preferences::Memory;
use crate::windows::MAIN;

/// In logical pixels.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    position: LogicalPosition<f64>,
    size: LogicalSize<f64>,
    maximized: bool,
}

pub fn remember(app: &AppHandle) {
    let Some(window) = app.get_webview_window(MAIN) else { return };
    let memory = app.state::<Memory>();
    let read = || -> tauri::Result<_> {
        let (scale, maximized) = (window.scale_factor()?, window.is_maximized()?);
        let position = window.outer_position()?.to_logical(scale);
        let now = Placement { position, size: window.inner_size()?.to_logical(scale), maximized };
        Ok(match memory.get().window {
            before if window.is_minimized()? => before,
            // It returns to the earlier size when it is no longer maximised.
            Some(before) if maximized => Some(Placement { maximized, ..before }),
            _ => Some(now),
        })
    };
    if let Ok(placement) = read() {
        memory.change(|remembered| remembered.window = placement);
    }
}

pub fn restore<'a>(
    app: &AppHandle,
    window: WebviewWindowBuilder<'a, Wry, AppHandle>,
) -> WebviewWindowBuilder<'a, Wry, AppHandle> {
    let Some(Placement { position, size, maximized }) = app.state::<Memory>().get().window else {
        return window.center();
    };
    let window = window.inner_size(size.width, size.height).maximized(maximized);
    // The screen that it was on may have been unplugged.
    let is_on_screen = app.available_monitors().unwrap_or_default().iter().any(|screen| {
        let corner = position.to_physical::<i32>(screen.scale_factor());
        let spans = |at: i32, start: i32, length: u32| start <= at && at.abs_diff(start) < length;
        spans(corner.x, screen.position().x, screen.size().width)
            && spans(corner.y, screen.position().y, screen.size().height)
    });
    if is_on_screen { window.position(position.x, position.y) } else { window.center() }
}
