//! Prints the ledger a page at a time, so that its size does not matter.

use std::io::{self, BufWriter, Write};

use purser_core::command::Command;
use purser_core::view::{LedgerPage, PaymentView};
use purser_service::export::CsvLedger;

use crate::session::Session;
use crate::show;

const PAGE_ROWS: u32 = 1_000;
const TABLE_ROWS: u32 = 50;

pub async fn print(
    mut session: Session,
    card: Option<String>,
    csv: bool,
    limit: Option<u32>,
) -> anyhow::Result<()> {
    // An unknown card fails here, before anything is printed.
    session
        .run::<LedgerPage>(Command::Ledger { card: card.clone(), cursor: None, limit: 1 })
        .await?;
    let mut out = BufWriter::new(io::stdout());
    if csv {
        let mut file = CsvLedger::new(out)?;
        each_payment(&mut session, card, limit, |payment| Ok(file.write(&payment)?)).await?;
        return Ok(file.finish()?);
    }
    if session.output.json {
        let mut separator = "";
        write!(out, "[")?;
        each_payment(&mut session, card, limit, |payment| {
            Ok(write!(
                out,
                "{}{}",
                std::mem::replace(&mut separator, ","),
                serde_json::to_string(&payment)?
            )?)
        })
        .await?;
        writeln!(out, "]")?;
    } else {
        let mut rows = Vec::new();
        let has_more = each_payment(&mut session, card, limit.or(Some(TABLE_ROWS)), |payment| {
            rows.push(payment);
            Ok(())
        });
        let more = if has_more.await? {
            "\nThere are older ones: use --limit, --csv or --json."
        } else {
            ""
        };
        writeln!(out, "{}{more}", show::ledger(&rows))?;
    }
    Ok(out.flush()?)
}

/// Gives whether `limit` left any out.
async fn each_payment(
    session: &mut Session,
    card: Option<String>,
    limit: Option<u32>,
    mut visit: impl FnMut(PaymentView) -> anyhow::Result<()>,
) -> anyhow::Result<bool> {
    let (mut left, mut cursor) = (limit.unwrap_or(u32::MAX), None);
    while left > 0 {
        let limit = left.min(PAGE_ROWS);
        let page: LedgerPage =
            session.run(Command::Ledger { card: card.clone(), cursor, limit }).await?;
        page.payments.into_iter().try_for_each(&mut visit)?;
        if page.next_cursor.is_none() {
            return Ok(false);
        }
        (left, cursor) = (left - limit, page.next_cursor);
    }
    Ok(true)
}
