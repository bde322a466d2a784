//! The protocol's side of the tools.

use std::sync::Arc;

use axum::http::request::Parts;
use purser_wallet::CardHandle;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, Implementation, InitializeRequestParams,
    InitializeResult, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use crate::callers::Callers;
use crate::http::user_agent;
use crate::tools::{self, Tool};
use crate::waiting::{self, Cancellations};

/// An edit of the card changes its tools, so hosts may keep the list only briefly.
const TOOL_LIST_TTL_MS: u64 = 60_000;
const INSTRUCTIONS: &str = "This is a spending card: it pays in USDC within terms that its owner set. \
    Amounts are decimal strings such as \"1.50\". Give each payment an idempotency_key. \
    When a result is pending or approval_required, do not pay again: call check_payment.";

#[derive(Clone)]
pub(crate) struct Handler {
    callers: Arc<Callers>,
    cancellations: Cancellations,
}

impl Handler {
    pub fn new(callers: Arc<Callers>, cancellations: Cancellations) -> Self {
        Self { callers, cancellations }
    }

    /// The request's card, in the hands of the client that sent it.
    fn card_in_use(&self, context: &RequestContext<RoleServer>) -> Result<CardHandle, ErrorData> {
        let ((card, user_agent), stated) = (caller(context)?, context.meta.client_info());
        let stated = stated.as_ref().map(|client| client.name.as_str());
        let card = card.clone().used_by(self.callers.client_name(card, user_agent, stated));
        card.note_use();
        Ok(card)
    }
}

pub(crate) fn info() -> ServerConfig {
    ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
        .with_server_info(Implementation::new("purser", env!("CARGO_PKG_VERSION")))
        .with_instructions(INSTRUCTIONS)
}

/// The card that the request's token opened, and its user agent.
fn caller(context: &RequestContext<RoleServer>) -> Result<(&CardHandle, &str), ErrorData> {
    let parts = context.extensions.get::<Parts>();
    parts
        .and_then(|parts| Some((parts.extensions.get()?, user_agent(&parts.headers))))
        .ok_or_else(|| ErrorData::internal_error("no card", None))
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        info()
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        let (card, user_agent) = caller(&context)?;
        self.callers.introduce(card, user_agent, &request.client_info.name);
        self.card_in_use(&context)?;
        self.negotiate_initialize(&request)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let card = self.card_in_use(&context)?;
        let terms =
            card.terms().map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(ListToolsResult {
            ttl_ms: Some(TOOL_LIST_TTL_MS),
            cache_scope: Some(CacheScope::Private),
            ..ListToolsResult::with_all_items(tools::listed_for(&terms, card.has_visa_rail()))
        })
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (card, user_agent) = caller(&context)?;
        let tool = Tool::named(&request.name)
            .ok_or_else(|| ErrorData::invalid_params("Purser has no such tool.", None))?;
        if let Err(refusal) = self.callers.count_call(card) {
            return Ok(tools::refused(Some(tool), refusal, Some(card.wallet())).into());
        }
        let call = tool.call(self.card_in_use(&context)?, request.arguments.unwrap_or_default());
        // Dropping the call is what tells the wallet that its caller has gone. A call that is
        // ready at once never starts the other branches.
        tokio::select! {
            biased;
            result = call => return Ok(result.into()),
            () = context.ct.cancelled() => {}
            () = self.cancellations.of(card, user_agent, &context.id) => {}
            () = waiting::report_progress(&context) => {}
        }
        Err(ErrorData::internal_error("The call was cancelled.", None))
    }
}
