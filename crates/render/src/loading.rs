//! Makes a renderer from a model's files.

use std::path::Path;
use std::sync::Arc;

use datapalate_data::{Call, Conversation, Message, Parameter, Role, Tool, Type};
use serde_json::{Map, json};
use sha2::{Digest, Sha256};

use crate::files::{self, ModelFiles};
use crate::probe::{Habits, QUESTION};
use crate::renderer::{Frame, Layout};
use crate::template::Template;
use crate::vocabulary::Vocabulary;
use crate::{Error, Question, Renderer, Settings, ToolStyle};

/// Raise this whenever some conversation comes to give other tokens or masks.
const RENDERING: u32 = 1;

impl Renderer {
    /// Reads the tokenizer and the chat template in `model_dir`, and checks that they suit `settings`.
    /// A `template` takes the place of the model's own.
    pub fn load(
        model_dir: &Path,
        settings: Settings,
        template: Option<&str>,
    ) -> Result<Self, Error> {
        let files = ModelFiles::read(model_dir, template)?;
        let template = Template::new(&files)?;
        let mut vocabulary =
            Vocabulary::new(&files.tokenizer, files.named_tokens.values()).map_err(|error| {
                Error::File { path: model_dir.join("tokenizer.json"), cause: error.to_string() }
            })?;
        let mut eos_ids = files.eos_ids.clone();
        eos_ids.extend(files.named_tokens.get("eos_token").and_then(|token| vocabulary.id(token)));
        let habits = Habits::probe(&template, &vocabulary, &eos_ids)?;
        vocabulary.treat_as_special(habits.frame.clone());

        let parts = json!([
            RENDERING,
            hex::encode(Sha256::digest(&files.tokenizer)),
            files.template,
            files.tool_template,
            files.named_tokens,
            habits.stop_tokens,
            settings,
        ]);
        // Only where they matter, so that all other models keep their stored trials.
        let has_habits = habits.leads_replies() || habits.thinking[1].is_some();
        let parts =
            if has_habits { json!([parts, habits.answer_marks, habits.thinking]) } else { parts };
        let fingerprint = hex::encode(Sha256::digest(parts.to_string()));
        let renderer = Self {
            settings,
            layout: Arc::new(Layout::Chat { template: Box::new(template), habits }),
            shield: Arc::new(vocabulary.shield()?),
            vocabulary: Arc::new(vocabulary),
            prefixes: Default::default(),
            fingerprint,
        };
        if settings.tools == ToolStyle::Template {
            check_tool_support(&renderer)?;
        }
        Ok(renderer)
    }

    /// Reads the tokenizer of an encoder or a classifier, which takes plain texts and no conversation.
    pub fn load_encoder(model_dir: &Path, settings: Settings) -> Result<Self, Error> {
        let tokenizer = files::tokenizer(model_dir)?;
        let vocabulary = Vocabulary::new(&tokenizer, std::iter::empty()).map_err(|error| {
            Error::File { path: model_dir.join("tokenizer.json"), cause: error.to_string() }
        })?;
        let frame = Frame::read(model_dir, &vocabulary)?;
        let parts =
            json!([RENDERING, hex::encode(Sha256::digest(&tokenizer)), frame, settings.max_tokens]);
        Ok(Self {
            settings,
            layout: Arc::new(Layout::Encoder(frame)),
            shield: Arc::new(vocabulary.shield()?),
            vocabulary: Arc::new(vocabulary),
            prefixes: Default::default(),
            fingerprint: hex::encode(Sha256::digest(parts.to_string())),
        })
    }
}

/// Checks that the template shows a tool in full, and writes a call that we can read back.
fn check_tool_support(renderer: &Renderer) -> Result<(), Error> {
    let unsupported = |cause: &str| Error::NoToolSupport(cause.into());
    let explain = |error| match error {
        Error::Lost(_) => unsupported("ignores tools or calls"),
        Error::Refused(cause) => unsupported(&format!("fails on a tool call ({cause})")),
        other => other,
    };
    let (name, parameter, description) = ("probe_tool", "probe_parameter", "probe-description");
    let parameters = vec![Parameter {
        name: parameter.into(),
        kind: Type::Array,
        description: "probe".into(),
        required: true,
        details: Map::new(),
    }];
    let mut conversation = Conversation {
        tools: vec![Tool { name: name.into(), description: description.into(), parameters }],
        messages: vec![Message::new(Role::User, QUESTION)],
    };
    let prompt = renderer.text(&conversation).map_err(explain)?;
    if !prompt.contains(parameter) || !prompt.contains(description) {
        return Err(unsupported("leaves out the descriptions or parameters of tools"));
    }

    let arguments = Map::from_iter([(parameter.into(), json!([1, 2.5, true, "a \"b\""]))]);
    let calls = vec![Call { name: name.into(), arguments }];
    conversation
        .messages
        .push(Message { calls: calls.clone(), ..Message::new(Role::Assistant, "") });
    let Question { prompt, mut answer } = renderer.question(&conversation).map_err(explain)?;
    answer.pop();
    if renderer.parse_calls(&renderer.reply(&prompt, &answer)?) != Ok(calls) {
        return Err(unsupported("writes calls in a form that cannot be read back"));
    }
    Ok(())
}

impl Frame {
    fn read(folder: &Path, vocabulary: &Vocabulary) -> Result<Self, Error> {
        let ([before, after], of_pair) = (vocabulary.frame()?, vocabulary.frame()?);
        let config = files::json(&folder.join("sentence_bert_config.json"))?;
        Ok(Self { before, after, of_pair, lower_case: config["do_lower_case"] == true })
    }
}
