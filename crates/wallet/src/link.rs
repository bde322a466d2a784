//! The wallet's connection to one network, and what it is watching for there.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use purser_chain::{Network, Node, Proof, Relayer};
use purser_core::wallets::Deposit;
use purser_core::{Code, PaymentId, Rail, UnixTime, Usdc};
use tokio::sync::{Notify, OnceCell, watch};

use crate::audit::Audit;
use crate::clock::Clock;
use crate::rails::gas::GasState;
use crate::reconcile::Progress;
use crate::store::Store;
use crate::store::accounts::Account;
use crate::store::payments::Payment;
use crate::{Error, Result};

/// Three requests each time, so no minute has more than four.
pub(crate) const IDLE_POLL: Duration = Duration::from_secs(61);
const SHUN_SPELL: Duration = Duration::from_secs(30 * 60);
const USUAL_LOCAL_POLL_MICROS: u32 = 40_000;
/// How long a payment is polled for eagerly after someone began to wait on it.
const EAGER_SPELL: Duration = Duration::from_secs(45);
const UPGRADE_WAIT: Duration = Duration::from_secs(150);

/// A sent payment that the chain has not decided.
#[derive(Clone, Debug)]
pub(crate) struct Watched {
    /// One for each leg.
    pub proofs: Vec<Proof>,
    pub deadline: UnixTime,
    pub from_block: u64,
    pub eager_until: Option<Instant>,
    /// The leaves of contract calls, whose effects are read from the receipt.
    pub calls: Vec<Proof>,
}

/// What is wrong on this network, in words for the owner.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Problems {
    pub chain: Option<String>,
    pub chores: Option<String>,
}

pub(crate) struct Link {
    pub network: Network,
    pub node: Node,
    pub relayer: Option<Relayer>,
    pub gas: GasState,
    /// The latest quote that was above the owner's ceiling.
    pub last_dear_fee: Mutex<Usdc>,
    pub last_deposit: Mutex<Option<Deposit>>,
    pub audit: Audit,
    /// The network with its token's real EIP-712 name, once the chain has been checked.
    verified: OnceCell<Network>,
    relayer_failed_at: Mutex<Option<Instant>>,
    pub clock: Clock,
    pub watched: Mutex<HashMap<PaymentId, Watched>>,
    /// Held for one pass of the reconciler. No payment waits on it.
    pub progress: tokio::sync::Mutex<Progress>,
    /// The highest head that is in the books, and when the chain was last read.
    pub last_read: Mutex<(u64, Option<Instant>)>,
    pub upgraded: watch::Sender<bool>,
    pub chores_due: Notify,
    /// Whether any payment may be confirmed but not final.
    pub has_unfinal: AtomicBool,
    pub problems: Mutex<Problems>,
    next_poll: Mutex<Instant>,
    poll_moved: Notify,
}

impl Link {
    pub fn new(network: Network, account: &Account) -> Result<Self> {
        Ok(Self {
            node: Node::new(&network)?,
            relayer: Relayer::new(&network),
            gas: GasState::default(),
            last_dear_fee: Mutex::default(),
            last_deposit: Mutex::default(),
            audit: Audit::default(),
            verified: OnceCell::new(),
            relayer_failed_at: Mutex::default(),
            network,
            clock: Clock::default(),
            watched: Mutex::default(),
            progress: tokio::sync::Mutex::default(),
            last_read: Mutex::new((account.block, None)),
            upgraded: watch::Sender::new(account.upgraded),
            chores_due: Notify::new(),
            has_unfinal: AtomicBool::new(true),
            problems: Mutex::default(),
            next_poll: Mutex::new(Instant::now()),
            poll_moved: Notify::new(),
        })
    }

    pub fn name(&self) -> &str {
        &self.network.name
    }

    /// Checks the chain id, the contracts and USDC, once. Nothing is signed for a network before that.
    pub async fn verified(&self) -> Result<&Network> {
        Ok(self.verified.get_or_try_init(|| self.node.verify(&self.network)).await?)
    }

    /// For signing as a payer, which a wallet that has just started may do before the chain answers.
    pub fn signing_network(&self) -> &Network {
        self.verified.get().unwrap_or(&self.network)
    }

    /// The likely fee of a send, without asking.
    pub fn expected_fee(&self) -> Usdc {
        self.relayer.as_ref().map_or(Usdc::ZERO, Relayer::expected_fee)
    }

    /// A relayer that took a send and did not land it comes second to the gas key for a while.
    pub fn shun_relayer(&self) {
        *self.relayer_failed_at.lock() = Some(Instant::now());
    }

    pub fn shuns_relayer(&self) -> bool {
        self.relayer_failed_at.lock().is_some_and(|failed_at| failed_at.elapsed() < SHUN_SPELL)
    }

    /// Shortens a pause for a chain that answers faster than any real one.
    pub fn scaled(&self, pause: Duration) -> Duration {
        let poll_micros = u32::try_from(self.network.poll_interval.as_micros()).unwrap_or(u32::MAX);
        pause / (USUAL_LOCAL_POLL_MICROS / poll_micros.max(1)).max(1)
    }

    pub fn head_number(&self) -> u64 {
        self.last_read.lock().0
    }

    pub fn reach_block(&self, number: u64) {
        let highest = &mut self.last_read.lock().0;
        *highest = number.max(*highest);
    }

    pub fn was_read_within(&self, age: Duration) -> bool {
        self.last_read.lock().1.is_some_and(|read_at| read_at.elapsed() < age)
    }

    /// The pace while something is open but nobody waits on it.
    pub fn calm_poll(&self) -> Duration {
        (self.network.poll_interval * 25).min(IDLE_POLL)
    }

    pub fn watch(&self, payment: &Payment) {
        let watched = Watched {
            proofs: payment.detail.legs.iter().filter_map(|leg| leg.proof).collect(),
            deadline: payment.detail.due_at,
            from_block: payment.detail.from_block,
            eager_until: None,
            calls: payment
                .detail
                .legs
                .iter()
                .take(payment.detail.calls.len())
                .filter_map(|leg| leg.proof)
                .collect(),
        };
        if payment.detail.rail != Some(Rail::Float) {
            self.audit.expect(&watched.proofs, watched.deadline);
        }
        self.watched.lock().insert(payment.id, watched);
        self.poll_within(self.calm_poll());
    }

    /// A payment was booked as confirmed outside a pass.
    pub fn expect_finality(&self) {
        self.has_unfinal.store(true, Ordering::Relaxed);
        self.poll_within(self.calm_poll());
    }

    /// Someone waits for this payment to land.
    pub fn hurry(&self, id: PaymentId) {
        if let Some(watched) = self.watched.lock().get_mut(&id) {
            watched.eager_until = Some(Instant::now() + EAGER_SPELL);
            self.poll_within(self.network.poll_interval);
        }
    }

    pub fn poll_within(&self, delay: Duration) {
        let (wanted, mut next) = (Instant::now() + delay, self.next_poll.lock());
        if wanted < *next {
            *next = wanted;
            self.poll_moved.notify_one();
        }
    }

    /// Returns when it is time to poll, with the next poll set to the idle pace.
    pub async fn poll_due(&self) {
        loop {
            let due = *self.next_poll.lock();
            if tokio::time::timeout_at(due.into(), self.poll_moved.notified()).await.is_err() {
                *self.next_poll.lock() = Instant::now() + IDLE_POLL;
                return;
            }
        }
    }

    /// The account can redeem nothing until its EIP-7702 upgrade has landed.
    pub async fn until_upgraded(&self, store: &Store) -> Result<()> {
        let mut upgraded = self.upgraded.subscribe();
        let deadline = tokio::time::Instant::now() + UPGRADE_WAIT;
        loop {
            if *upgraded.borrow_and_update() {
                return Ok(());
            }
            // The account was emptied after the payment was admitted, so no upgrade will be sent.
            if store.read(|db| Account::load(db, self.name()))?.balance.is_zero() {
                let message = "The wallet has no USDC. Ask the owner to add funds.";
                return Err(Error::refused(Code::InsufficientFunds, message));
            }
            if tokio::time::timeout_at(deadline, upgraded.changed()).await.is_err() {
                break;
            }
        }
        let cause = self.problems.lock().chores.clone().unwrap_or_default();
        Err(Error::refused(
            Code::Unavailable,
            format!("The account is not set up on {} yet. {cause}", self.name()),
        ))
    }
}
