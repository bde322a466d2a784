//! The ledger as CSV.

use std::io::Write;

use jiff::Timestamp;
use purser_core::text;
use purser_core::view::PaymentView;
use serde_json::{Value, json};

/// After `time`, each is a field of a payment's JSON.
const COLUMNS: [&str; 17] = [
    "payment_id",
    "kind",
    "state",
    "card_id",
    "card_name",
    "to",
    "url",
    "amount",
    "fee",
    "moved",
    "network",
    "memo",
    "tx",
    "client",
    "approved_by",
    "paid_from",
    "delivered",
];
/// Without it, Excel reads the file in the system's legacy encoding.
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct CsvLedger<W: Write>(csv::Writer<W>);

impl<W: Write> CsvLedger<W> {
    pub fn new(mut out: W) -> csv::Result<Self> {
        out.write_all(BYTE_ORDER_MARK.as_bytes())?;
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(["time"].into_iter().chain(COLUMNS))?;
        Ok(Self(writer))
    }

    pub fn write(&mut self, payment: &PaymentView) -> csv::Result<()> {
        let time =
            payment.created_at.and_then(|time| Timestamp::from_second(time.try_into().ok()?).ok());
        let fields = json!(payment);
        let cell = |column: &str| match &fields[column] {
            Value::Null => String::new(),
            Value::String(text) => text::spreadsheet_cell(text),
            other => other.to_string(),
        };
        self.0.write_record(
            [time.map(|time| time.to_string()).unwrap_or_default()]
                .into_iter()
                .chain(COLUMNS.map(cell)),
        )
    }

    pub fn finish(mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}
