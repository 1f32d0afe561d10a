//! Reads what a program prints into the trajectory, and charges what its model took: the larger of
//! what the program says and what the relay saw.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use datapalate_arena::Tools;
use datapalate_records::Error;
use datapalate_records::trajectory::{Ending, Event, Speaker, Usage};
use serde_json::{Value, json};

use super::program::Lines;
use super::relay::{Fault, Relay};
use crate::file::AgentFile;
use crate::output_rule::{Match, Rule, UsagePaths};
use crate::price::Tokens;

const LAST_WORDS: usize = 300;
/// Of a log, at one look. A longer line is passed over.
const MOST_LOG_BYTES: u64 = 16 << 20;
const MOST_LOGS: usize = 1000;

pub struct Listener<'a> {
    tools: &'a Tools<'a>,
    file: &'a AgentFile,
    relay: Option<&'a Relay>,
    logs: Option<PathBuf>,
    /// How far each log has been read.
    read: HashMap<PathBuf, u64>,
    /// A message that comes in pieces.
    message: String,
    calls: HashSet<String>,
    unanswered: HashSet<String>,
    /// Counts come more than once, and grow, so the largest of each stands.
    replies: HashMap<String, Counts>,
    of_replies: Counts,
    totals: Counts,
    dollars: Option<f64>,
    charged: Usage,
    /// As the program tells it.
    outage: Option<String>,
    /// The last line of its standard error.
    pub last_words: String,
}

/// Input, cached and output tokens, and those written to the cache.
pub type Counts = [u64; 4];

impl<'a> Listener<'a> {
    pub fn new(
        tools: &'a Tools<'a>,
        file: &'a AgentFile,
        home: &Path,
        relay: Option<&'a Relay>,
    ) -> Self {
        Self {
            tools,
            file,
            relay,
            logs: file.usage_logs.as_ref().map(|folder| home.join(folder)),
            read: HashMap::new(),
            message: String::new(),
            calls: HashSet::new(),
            unanswered: HashSet::new(),
            replies: HashMap::new(),
            of_replies: Counts::default(),
            totals: Counts::default(),
            dollars: None,
            charged: Usage::default(),
            outage: None,
            last_words: String::new(),
        }
    }

    pub fn hear(&mut self, Lines { stream, text }: Lines) -> Result<(), Error> {
        let mut plain = String::new();
        for line in text.split_inclusive('\n') {
            let may_be_event = stream == "stdout" && !self.file.events.is_empty();
            match may_be_event.then(|| serde_json::from_str(line).ok()).flatten() {
                Some(event) if self.apply_rules(&event)? => {}
                _ => plain += line,
            }
        }
        let last = text.lines().rfind(|line| !line.trim().is_empty());
        if let Some(line) = last.filter(|_| stream == "stderr") {
            self.last_words = self.tools.scrub(line.trim()).chars().take(LAST_WORDS).collect();
        }
        if !plain.is_empty() {
            self.tools.record(Event::Output { stream: stream.into(), text: plain })?;
        }
        self.charge()
    }

    /// Returns whether any rule applies to the event.
    fn apply_rules(&mut self, event: &Value) -> Result<bool, Error> {
        let rules = self.file.events.iter();
        let found: Vec<_> =
            rules.flat_map(|rule| rule.matches(event).map(move |found| (rule, found))).collect();
        if found.iter().all(|(rule, _)| rule.message_piece.is_none()) {
            self.end_message()?;
        }
        found.iter().try_for_each(|(rule, found)| self.apply(rule, *found))?;
        Ok(!found.is_empty())
    }

    fn apply(&mut self, rule: &Rule, found: Match) -> Result<(), Error> {
        let text = |path: &Option<String>| path.as_ref().map(|path| found.text(path));
        self.message += &text(&rule.message_piece).unwrap_or_default();
        self.say(
            text(&rule.message).unwrap_or_default(),
            text(&rule.reasoning).unwrap_or_default(),
        )?;
        if let Some(call) = &rule.call
            && self.calls.insert(found.text(&call.id))
        {
            let arguments = match found.value(&call.arguments) {
                object @ Value::Object(_) => object.clone(),
                other => json!({"input": other}),
            };
            let (id, name) = (found.text(&call.id), found.text(&call.name));
            self.unanswered.insert(id.clone());
            self.tools.record(Event::ToolCall { id, name, arguments })?;
        }
        // Calls of our own tools are left out by the rules, since the tools record them.
        if let Some(paths) = &rule.result
            && let Some(id) = self.unanswered.take(&found.text(&paths.id))
        {
            let result = found.value(&paths.content).clone();
            self.tools.record(Event::ToolResult { id, result, is_error: false })?;
        }
        rule.usage.iter().for_each(|paths| self.count(paths, found));
        if let Some(cause) = text(&rule.outage) {
            let known = Some(cause).filter(|cause| !cause.is_empty()).or(self.outage.take());
            let cause = known.unwrap_or_else(|| "its program gave no cause".into());
            self.tools.record(Event::Note { text: cause.clone() })?;
            self.outage = Some(cause);
        }
        Ok(())
    }

    fn say(&self, text: String, reasoning: String) -> Result<(), Error> {
        if text.is_empty() && reasoning.is_empty() {
            return Ok(());
        }
        self.tools.record(Event::Message { role: Speaker::Assistant, text, reasoning })
    }

    fn end_message(&mut self) -> Result<(), Error> {
        let text = std::mem::take(&mut self.message);
        self.say(text, String::new())
    }

    fn count(&mut self, paths: &UsagePaths, found: Match) {
        let counts = [&paths.input, &paths.cached, &paths.output, &paths.cache_write]
            .map(|paths| found.sum(paths));
        for (place, count) in counts.into_iter().enumerate() {
            let Some(reply) = &paths.reply else {
                self.totals[place] = self.totals[place].max(count);
                continue;
            };
            let known = &mut self.replies.entry(found.text(reply)).or_default()[place];
            let more = count.saturating_sub(*known);
            *known += more;
            self.of_replies[place] = self.of_replies[place].saturating_add(more);
        }
        let dollars = paths.dollars.as_ref().and_then(|path| found.value(path).as_f64());
        self.dollars = dollars.into_iter().chain(self.dollars).reduce(f64::max);
    }

    /// Charges what has been added since the last time.
    fn charge(&mut self) -> Result<(), Error> {
        let seen = self.relay.map(Relay::seen).map(|seen| (seen.replies, seen.counts));
        let (replies, relayed) = seen.unwrap_or_default();
        let [input, cached, output, cache_write] =
            [0, 1, 2, 3].map(|at| self.totals[at].max(self.of_replies[at]).max(relayed[at]));
        let priced =
            self.file.price.map(|price| price.of(Tokens { input, cached, output, cache_write }));
        let now = Usage {
            messages: replies.max(self.replies.len() as u64),
            input_tokens: input,
            cached_tokens: cached,
            output_tokens: output,
            dollars: (priced.filter(|_| input > 0 || output > 0).into_iter().chain(self.dollars))
                .reduce(f64::max),
        };
        let before = std::mem::replace(&mut self.charged, now);
        if now == before {
            return Ok(());
        }
        self.tools.spend(Usage {
            messages: now.messages - before.messages,
            input_tokens: input - before.input_tokens,
            cached_tokens: cached - before.cached_tokens,
            output_tokens: output - before.output_tokens,
            dollars: now.dollars.map(|dollars| dollars - before.dollars.unwrap_or(0.0)),
        })
    }

    /// Takes in what the program does not print: its logs, and the relay's notes.
    pub fn look(&mut self) -> Result<(), Error> {
        let notes = self.relay.map(|relay| std::mem::take(&mut relay.seen().notes));
        for text in notes.unwrap_or_default() {
            self.tools.note(&format!("{}: {text}", self.tools.run()));
            self.tools.record(Event::Note { text })?;
        }
        self.read_logs();
        self.charge()
    }

    fn read_logs(&mut self) {
        let Some(folder) = &self.logs else { return };
        let entries = walkdir::WalkDir::new(folder).follow_root_links(false).into_iter().flatten();
        let logs =
            entries.filter(|entry| entry.path().extension().is_some_and(|end| end == "jsonl"));
        for log in logs.take(MOST_LOGS).collect::<Vec<_>>() {
            let lines = new_lines(log.path(), self.read.entry(log.path().into()).or_default());
            for line in lines.unwrap_or_default().split(|byte| *byte == b'\n') {
                let Ok(event) = serde_json::from_slice::<Value>(line) else { continue };
                for rule in &self.file.events {
                    for (paths, found) in rule.usage.iter().cycle().zip(rule.matches(&event)) {
                        self.count(paths, found);
                    }
                }
            }
        }
    }

    pub fn finish(&mut self) -> Result<(), Error> {
        self.end_message()?;
        self.look()
    }

    /// The budget for which the relay refused a request.
    pub fn exhausted(&self) -> Option<Ending> {
        self.relay?.seen().exhausted.map(Ending::out_of)
    }

    pub fn has_lost_server(&self) -> bool {
        self.relay.is_some_and(|relay| relay.seen().has_given_up)
    }

    /// Why the model could not be used, if that was not the agent's own doing. A CLI calls any failed
    /// request an outage, so the relay's word outranks its own.
    pub fn outage(&self) -> Option<String> {
        match self.relay.and_then(|relay| relay.seen().fault.clone()) {
            Some(Fault::Vendors(cause)) => Some(cause),
            _ if self.has_lost_server() => Some("its server kept failing".into()),
            Some(Fault::Agents) => None,
            None => self.outage.clone(),
        }
    }
}

/// The whole lines from `position` on. The agent owns the file, so it may be a link or a pipe.
fn new_lines(path: &Path, position: &mut u64) -> Option<Vec<u8>> {
    let (mut file, mut bytes) = (datapalate_os::open_foreign(path).ok()?, Vec::new());
    file.seek(SeekFrom::Start(*position)).ok()?;
    if (file.take(MOST_LOG_BYTES).read_to_end(&mut bytes).ok()? as u64) < MOST_LOG_BYTES
        || bytes.contains(&b'\n')
    {
        bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n')? + 1);
    }
    *position += bytes.len() as u64;
    Some(bytes)
}
