//! Our own agent loop over a model's API: the run's tools as functions, and a shell in the sandbox.

mod client;
mod conversation;
mod shell;
mod transcript;

use client::{Client, Provider};
use conversation::Conversation;
use datapalate_lab::Error;
use datapalate_lab::optimize::Tools;
use serde::{Deserialize, Serialize};

use crate::Price;
use crate::file::AgentFile;
use crate::outside::{Access, Room, key_in, server};

#[derive(Deserialize, Serialize)]
pub struct Api {
    provider: Provider,
    model: String,
    base_url: Option<String>,
    /// The variables that may hold its key.
    credentials: Vec<String>,
    price: Option<Price>,
    /// The shell's.
    access: Access,
}

impl Api {
    pub fn new(file: AgentFile, access: Access) -> Result<Self, Error> {
        let AgentFile { name, api, base_url, mut credentials, price, .. } = file;
        let (provider, model) =
            api.as_deref().and_then(|api| api.split_once('/')).unwrap_or_default();
        let provider = Provider::named(provider).filter(|_| !model.is_empty()).ok_or_else(|| {
            Error::Input(format!(
                "`{name}` needs a PROVIDER/MODEL, where the provider is openai, anthropic or gemini. \
                 For any OpenAI-compatible server, use api:openai/MODEL with --base-url"
            ))
        })?;
        base_url.as_deref().map(server).transpose()?;
        if credentials.is_empty() {
            credentials = vec![provider.key_variable().into()];
        }
        if let Some(key) = credentials.iter().find(|name| access.pass_env.contains(name)) {
            return Err(Error::Input(format!(
                "`{name}` keeps its key out of the sandbox, so {key} cannot be passed in. Run it \
                 apart from the agents that need --pass-env {key}"
            )));
        }
        let api = Self { provider, model: model.into(), base_url, credentials, price, access };
        api.key().map(|_| api)
    }

    /// A server of the user's own may need none.
    fn key(&self) -> Result<Option<String>, Error> {
        match (self.credentials.iter().find_map(|name| key_in(name)), &self.base_url) {
            (None, None) => {
                let names = self.credentials.join(" or ");
                Err(Error::Input(format!("the model `{}` needs a key; set {names}", self.model)))
            }
            (key, _) => Ok(key),
        }
    }

    pub fn play(&self, tools: &Tools) -> Result<(), Error> {
        let key = self.key()?;
        key.iter().for_each(|key| tools.guard(key));
        let (client, room) = (Client::new(self, key)?, Room::new(tools, &self.access)?);
        let conversation = Conversation::resume(tools, &client, &room.sandbox, self.price)?;
        tools.end(room.serve(tools, || conversation.hold())?)
    }
}
