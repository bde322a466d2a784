//! Which hosts a card may reach.

use purser_core::{Host, HostPattern, Refusal, decide};
use purser_x402::Reach;
use url::Url;

use crate::case::Case;

/// The parts of the sandbox that play sellers. Its node and its controls are not for agents.
const SANDBOX_SELLERS: [&str; 2] = ["seller", "shop"];

/// Asked for the first address and for every redirect.
#[derive(Clone)]
pub(crate) struct Gate {
    blocked: Vec<HostPattern>,
    /// Only the owner can open a private address, by naming it on the root card.
    named_by_owner: Vec<HostPattern>,
    sandbox: Option<Host>,
}

impl Gate {
    pub fn new(case: &Case<'_>, first: &Url) -> Self {
        let first_segment = first.path_segments().and_then(|mut segments| segments.next());
        let is_sandbox_seller = case
            .engine
            .sandbox_url
            .as_ref()
            .is_some_and(|sandbox| sandbox.origin() == first.origin())
            && first_segment.is_some_and(|segment| SANDBOX_SELLERS.contains(&segment));
        Self {
            blocked: case.family.lineage.blocked_hosts(&case.limits).cloned().collect(),
            named_by_owner: case.family.root().terms.hosts.clone().unwrap_or_default(),
            sandbox: Host::of(first).filter(|_| is_sandbox_seller),
        }
    }

    pub fn admit(&self, host: &Host) -> Result<Reach, Refusal> {
        decide::check_not_blocked(&self.blocked, host)?;
        let is_open = self.sandbox.as_ref() == Some(host)
            || self.named_by_owner.iter().any(|pattern| pattern.names(host));
        Ok(if is_open { Reach::Private } else { Reach::Public })
    }
}
