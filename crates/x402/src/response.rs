use reqwest::header::HeaderMap;

use crate::Request;

#[derive(Clone, Debug)]
pub struct Response {
    /// The hop that answered, ready to be repeated.
    pub request: Request,
    pub status: u16,
    pub headers: HeaderMap,
    /// Decompressed.
    pub body: Vec<u8>,
    /// The size cap, the time limit or a broken connection cut the body short.
    pub truncated: bool,
}

impl Response {
    /// The whole header, with any parameters.
    pub fn content_type(&self) -> Option<&str> {
        self.headers.get("content-type")?.to_str().ok()
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn asks_payment(&self) -> bool {
        self.status == 402
    }

    /// The first of these headers that is present.
    pub(crate) fn any_header(&self, names: &[&str]) -> Option<&[u8]> {
        names.iter().find_map(|name| self.headers.get(*name)).map(|value| value.as_bytes())
    }
}
