//! Days in the machine's time zone.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use purser_core::ledger::LedgerQuery;
use purser_core::{Refusal, UnixTime};

pub(super) fn day_of(time: UnixTime, zone: &TimeZone) -> Date {
    let moment = i64::try_from(time).ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
    moment.unwrap_or(Timestamp::MAX).to_zoned_datetime(zone.clone()).date()
}

pub(super) fn start_of(day: Date) -> UnixTime {
    let far_off = if day.year() > 0 { UnixTime::MAX } else { 0 };
    day.to_zoned_datetime(TimeZone::system())
        .map_or(far_off, |start| start.timestamp().as_second().try_into().unwrap_or(0))
}

/// The query's first and last day.
pub(super) fn range(query: &LedgerQuery) -> Result<(Option<Date>, Option<Date>), Refusal> {
    let parse = |field: &str, typed: &Option<String>| {
        let malformed = |_| Refusal::invalid(field, "is not a date; write it like 2027-01-31");
        typed.as_ref().map(|typed| typed.trim().parse::<Date>().map_err(malformed)).transpose()
    };
    match (parse("from", &query.from)?, parse("to", &query.to)?) {
        (Some(from), Some(to)) if to < from => {
            Err(Refusal::invalid("to", "is before the first day"))
        }
        range => Ok(range),
    }
}
