//! Asks the model, carries out its calls, and asks again, until it is done or a budget is.

use datapalate_arena::Tools;
use datapalate_records::Error;
use datapalate_records::trajectory::{Ending, Event, Speaker, Usage};
use datapalate_sandbox::Sandbox;
use genai::chat::{
    ChatMessage, ChatRequest, ChatResponse, ChatRole, ContentPart, Tool, ToolCall, ToolResponse,
};
use serde_json::json;

use super::client::{Client, Provider, Reply};
use super::shell;
use super::transcript::{Transcript, cut};
use crate::Price;
use crate::allowance::{Allowance, Room};
use crate::price::{BYTES_PER_TOKEN, FEWEST_BYTES_PER_TOKEN, Tokens};

/// The most replies in a row that call no tool.
const PATIENCE: usize = 4;
const MOST_RESULT_BYTES: usize = 32_000;
/// Claude's reason for a reply that filled its context.
const CONTEXT_FULL: &str = "model_context_window_exceeded";

const IDLE: &str =
    "You have handed in no answer yet, and nobody will reply. Go on with your tools.";
const CUT_OFF: &str =
    "Your reply was cut off, so none of its calls was made. Go on in smaller steps.";
const INTERRUPTED: &str = "The run was interrupted, and this call's result is lost. Call it again.";

pub struct Conversation<'a> {
    tools: &'a Tools<'a>,
    client: &'a Client,
    sandbox: &'a Sandbox,
    price: Option<Price>,
    functions: Vec<Tool>,
    transcript: Transcript<'a>,
    /// The last request's tokens as the server counted them, and its bytes.
    counted: (u64, usize),
}

/// What came of a reply.
enum Step {
    Called,
    Spoke,
    /// With what to tell the model.
    Unusable(String),
}

impl<'a> Conversation<'a> {
    pub fn resume(
        tools: &'a Tools<'a>,
        client: &'a Client,
        sandbox: &'a Sandbox,
        price: Option<Price>,
    ) -> Result<Self, Error> {
        let definitions = tools.definitions().into_iter();
        let offered = definitions.map(|definition| {
            Tool::new(definition.name)
                .with_description(definition.description)
                .with_schema(definition.parameters)
        });
        // Responses would otherwise make a model fill in every optional argument.
        let strict = (client.provider == Provider::Responses).then_some(false);
        let functions =
            offered.chain([shell::tool()]).map(|tool| Tool { strict, ..tool }).collect();
        let transcript = Transcript::stored(tools, client.provider == Provider::Anthropic)?;
        let mut this =
            Self { tools, client, sandbox, price, functions, transcript, counted: (0, 0) };
        match this.transcript.messages.last() {
            None => this.tell(tools.prompt())?,
            Some(last) if last.role == ChatRole::Assistant => {
                let lost = |call| ToolResponse::from_tool_call(call, INTERRUPTED);
                match Vec::from_iter(last.content.tool_calls().into_iter().map(lost)) {
                    none if none.is_empty() => {
                        this.tell("Go on, or end if you are done.".into())?
                    }
                    results => this.transcript.add(results.into())?,
                }
            }
            Some(_) => {}
        }
        Ok(this)
    }

    pub fn hold(mut self) -> Result<Ending, Error> {
        let mut idle = 0;
        loop {
            let room = match self.room_for_reply()? {
                Ok(room) => room,
                Err(ending) => return Ok(ending),
            };
            let request = ChatRequest::new(self.transcript.messages.clone())
                .with_tools(self.functions.clone());
            let reply = match self.client.ask(self.tools, request, room)? {
                Reply::Whole(reply) if has_filled_context(&reply) => {
                    self.pay(&reply.usage, reply.content.size())?;
                    Reply::TooLong
                }
                reply => reply,
            };
            let step = match reply {
                Reply::Unaffordable(quota) => return Ok(Ending::out_of(quota)),
                Reply::TooLong if self.transcript.shorten()? => {
                    let text =
                        "the conversation was too long for the model, and was shortened".into();
                    self.tools.record(Event::Note { text })?;
                    self.counted = (0, 0);
                    continue;
                }
                Reply::TooLong => {
                    let cause = "the model's context cannot hold the task and one turn";
                    return Ok(Ending::Failed(cause.into()));
                }
                Reply::Malformed { cause, usage } => {
                    self.pay(&usage, 0)?;
                    let cause = cut(&cause, 300);
                    Step::Unusable(format!(
                        "Your reply could not be read ({cause}), so none of its calls was made. \
                         Give each call's arguments as one JSON object."
                    ))
                }
                Reply::Whole(reply) => self.take(*reply)?,
            };
            idle = if matches!(step, Step::Called) { 0 } else { idle + 1 };
            match step {
                Step::Called => {}
                Step::Spoke if idle >= PATIENCE || self.tools.has_answer()? => {
                    return Ok(Ending::Finished);
                }
                Step::Spoke => self.tell(IDLE.into())?,
                Step::Unusable(_) if idle >= PATIENCE => {
                    return Ok(Ending::Failed(format!(
                        "{PATIENCE} replies in a row could not be used"
                    )));
                }
                Step::Unusable(advice) => self.tell(advice)?,
            }
        }
    }

    /// The next request's size in bytes, and its tokens at that rate for what no server has counted.
    fn next_request(&self, bytes_per_token: usize) -> (usize, u64) {
        let bytes = self.transcript.bytes() + self.functions.iter().map(Tool::size).sum::<usize>();
        let (tokens, counted) = self.counted;
        (bytes, tokens + (bytes.saturating_sub(counted) / bytes_per_token) as u64)
    }

    /// How long the next reply may be so that no budget is passed, or the budget that forbids it.
    fn room_for_reply(&self) -> Result<Result<Option<Room>, Ending>, Error> {
        if let Some(ending) = self.tools.exhausted()? {
            return Ok(Err(ending));
        }
        let left = Allowance::left(self.tools, self.price)?;
        Ok(left.room(self.next_request(FEWEST_BYTES_PER_TOKEN).1).map_err(Ending::out_of))
    }

    /// A server that gives no counts is charged by our guess, so that budgets still bind.
    fn pay(&mut self, usage: &genai::chat::Usage, reply_bytes: usize) -> Result<(), Error> {
        let (bytes, guess) = self.next_request(BYTES_PER_TOKEN);
        let count = |tokens: Option<i32>| tokens.and_then(|tokens| u64::try_from(tokens).ok());
        let details = usage.prompt_tokens_details.clone().unwrap_or_default();
        let input = count(usage.prompt_tokens).filter(|tokens| *tokens > 0);
        if input.is_none() {
            let text = "the server gave no token counts, so these are estimates".into();
            self.tools.record(Event::Note { text })?;
        }
        // Of a Gemini reply that only thought, this is the whole count.
        let thought = usage.completion_tokens_details.as_ref().and_then(|it| it.reasoning_tokens);
        let tokens = Tokens {
            input: input.unwrap_or(guess),
            cached: count(details.cached_tokens).unwrap_or(0),
            cache_write: count(details.cache_creation_tokens).unwrap_or(0),
            output: count(usage.completion_tokens.or(thought))
                .unwrap_or((reply_bytes / BYTES_PER_TOKEN) as u64),
        };
        self.counted = (tokens.input, bytes);
        self.tools.spend(Usage {
            messages: 1,
            input_tokens: tokens.input,
            cached_tokens: tokens.cached,
            output_tokens: tokens.output,
            dollars: self.price.map(|price| price.of(tokens)),
        })
    }

    fn take(&mut self, reply: ChatResponse) -> Result<Step, Error> {
        let ChatResponse { content, reasoning_content, stop_reason, usage, .. } = reply;
        self.pay(&usage, content.size())?;
        let text = content.joined_texts().unwrap_or_default();
        let reasoning = reasoning_content.clone().unwrap_or_default();
        if !text.is_empty() || !reasoning.is_empty() {
            self.tools.record(Event::Message {
                role: Speaker::Assistant,
                text: text.clone(),
                reasoning,
            })?;
        }
        if stop_reason.as_ref().is_some_and(|reason| reason.is_max_tokens()) {
            if !text.is_empty() {
                self.transcript.add(ChatMessage::assistant(text))?;
            }
            return Ok(Step::Unusable(CUT_OFF.into()));
        }
        let calls: Vec<ToolCall> = content.tool_calls().into_iter().cloned().collect();
        if calls.is_empty() && text.trim().is_empty() && !self.tools.has_answer()? {
            let reason = stop_reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            return Ok(Step::Unusable(format!(
                "Your reply was empty{reason}. Go on with your tools."
            )));
        }
        // Some servers refuse a call that comes back without the reasoning behind it.
        let is_kept = content
            .iter()
            .any(|part| matches!(part, ContentPart::ReasoningContent(_) | ContentPart::Custom(_)));
        let returned =
            reasoning_content.filter(|_| !is_kept && self.client.provider == Provider::OpenAi);
        self.transcript.add(ChatMessage::assistant(content).with_reasoning_content(returned))?;
        if calls.is_empty() {
            return Ok(Step::Spoke);
        }
        let results = calls.iter().zip(1..).map(|(call, number)| self.execute(call, number));
        let results: Vec<ToolResponse> = results.collect::<Result<_, _>>()?;
        self.transcript.add(results.into()).map(|()| Step::Called)
    }

    fn execute(&self, call: &ToolCall, number: usize) -> Result<ToolResponse, Error> {
        // Gemini's own ids repeat from one reply to the next.
        let (id, tools) = (format!("reply-{}-{number}", self.transcript.replies), self.tools);
        let ToolCall { fn_name: name, fn_arguments: arguments, .. } = call;
        let outcome = if name == shell::NAME {
            tools.record(Event::ToolCall {
                id: id.clone(),
                name: name.clone(),
                arguments: arguments.clone(),
            })?;
            let outcome = shell::run(tools, self.sandbox, arguments)?;
            let result = outcome.clone().unwrap_or_else(|refusal| json!(refusal));
            tools.record(Event::ToolResult { id, result, is_error: outcome.is_err() })?;
            outcome
        } else {
            tools.call_as(&id, name, arguments).map_err(|refusal| refusal.to_string())
        };
        let result = outcome.unwrap_or_else(|refusal| json!({"error": refusal})).to_string();
        Ok(ToolResponse::from_tool_call(call, cut(&tools.scrub(&result), MOST_RESULT_BYTES)))
    }

    fn tell(&mut self, text: String) -> Result<(), Error> {
        self.transcript.add(ChatMessage::user(text.as_str()))?;
        self.tools.record(Event::Message { role: Speaker::User, text, reasoning: String::new() })
    }
}

fn has_filled_context(reply: &ChatResponse) -> bool {
    reply.stop_reason.as_ref().is_some_and(|reason| reason.raw() == CONTEXT_FULL)
}
