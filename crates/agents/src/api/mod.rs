//! Our own agent loop over a model's API: the run's tools as functions, and a shell in the sandbox.

mod client;
mod conversation;
mod shell;
mod transcript;

use client::{Client, Provider};
use conversation::Conversation;
use datapalate_arena::Tools;
use datapalate_records::Error;
use serde::{Deserialize, Serialize};

use crate::Price;
use crate::file::AgentFile;
use crate::keys::Server;
use crate::outside::{Access, AgentSandbox};

#[derive(Deserialize, Serialize)]
pub struct Api {
    provider: Provider,
    model: String,
    base_url: Option<String>,
    /// The variables that may hold its key.
    pub credentials: Vec<String>,
    price: Option<Price>,
    /// The shell's.
    pub access: Access,
}

impl Api {
    pub fn new(file: AgentFile, access: Access) -> Result<Self, Error> {
        let AgentFile { name, api, base_url, mut credentials, price, .. } = file;
        let (provider, model) =
            api.as_deref().and_then(|api| api.split_once('/')).unwrap_or_default();
        let provider = Provider::named(provider).filter(|_| !model.is_empty()).ok_or_else(|| {
            Error::Input(format!(
                "`{name}` needs a PROVIDER/MODEL, where the provider is openai, openai-responses, anthropic \
                 or gemini. For any OpenAI-compatible server, use api:openai/MODEL with --base-url"
            ))
        })?;
        if credentials.is_empty() {
            credentials = vec![provider.key_variable().into()];
        }
        let api = Self { provider, model: model.into(), base_url, credentials, price, access };
        api.server().map(|_| api)
    }

    fn server(&self) -> Result<Server, Error> {
        Server::new(self.base_url.as_deref().unwrap_or(self.provider.wire().1), &self.credentials)
    }

    pub fn play(&self, tools: &Tools) -> Result<(), Error> {
        let (server, setting_up) = (self.server()?, tools.clock().pause());
        server.key.iter().for_each(|key| tools.guard(key));
        let client =
            Client::new(self, server, format!("datapalate-{}-{}", tools.run(), tools.seed))?;
        let confined = AgentSandbox::new(tools, &self.access, &self.credentials)?;
        drop(setting_up);
        let conversation = Conversation::resume(tools, &client, &confined.sandbox, self.price)?;
        tools.end(confined.serve(tools, || conversation.hold())?)
    }
}
