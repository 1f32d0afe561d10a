//! How a trajectory reads, and what a run's agent was given and spent.

use datapalate_records::trajectory::{Ending, Entry, Event};
use datapalate_records::{Isolation, Quota, duration};
use datapalate_report::RunReport;

use crate::cli::text::{Text, or_absent};

/// A tool's result is shown up to this many characters.
const SHOWN: usize = 2000;

pub fn describe_events(text: &mut Text, entries: &[Entry]) {
    for Entry { time, event } in entries {
        let (who, what) = match event {
            Event::Attempt { number } => ("attempt".into(), number.to_string()),
            Event::Message { role, text, .. } => (format!("{role:?}").to_lowercase(), text.clone()),
            Event::ToolCall { name, arguments, .. } => {
                ("call".into(), format!("{name} {arguments}"))
            }
            Event::ToolResult { result, is_error, .. } => {
                let mut whole = result.as_str().map_or_else(|| result.to_string(), String::from);
                if let Some((end, _)) = whole.char_indices().nth(SHOWN) {
                    whole.replace_range(end.., "…");
                }
                (if *is_error { "refused" } else { "result" }.into(), whole)
            }
            Event::Output { stream, text } => (stream.clone(), text.clone()),
            Event::Note { text } => ("note".into(), text.clone()),
            Event::End(ending) => ("end".into(), ending.to_string()),
            Event::Usage(_) | Event::State { .. } => continue,
        };
        text.line(format!(
            "{}  {who:<9}  {}",
            time.get(11..19).unwrap_or(time),
            what.trim_end().replace('\n', "\n                     ")
        ));
    }
}

pub fn describe_agent(text: &mut Text, run: &RunReport) {
    let (launch, spent) =
        (&run.settings.launch, |quota: Quota| run.spent.get(quota.name()).copied());
    match launch.isolation {
        Isolation::BuiltIn => return,
        Isolation::Namespaces => text.line("Isolation: namespaces."),
        Isolation::None if !launch.allowed_hosts.is_empty() => text.line(
            "Not isolated: the agent had a way out, by which it could have got the task's answers.",
        ),
        Isolation::None => text.line(
            "Not isolated: the agent could have read the splits, the labels and the weights.",
        ),
    };
    for (what, given) in [
        ("Mounts", &launch.mounts),
        ("Variables", &launch.pass_env),
        ("Hosts", &launch.allowed_hosts),
    ] {
        if !given.is_empty() {
            text.line(format!("{what}: {}", given.join(", ")));
        }
    }
    let counts = [
        Quota::Messages,
        Quota::AgentTokens,
        Quota::ModelTokens,
        Quota::SmallModelTokens,
        Quota::ReadRows,
    ];
    let counts = counts
        .into_iter()
        .filter_map(|quota| Some(format!("{} {}", spent(quota)?, quota.name().replace('_', " "))));
    let money = match (spent(Quota::Dollars), spent(Quota::AgentTokens)) {
        (None, Some(_)) => Some("cost unknown".to_owned()),
        (dollars, _) => dollars.map(|dollars| format!("${dollars:.2}")),
    };
    let all: Vec<String> =
        spent(Quota::Seconds).map(duration).into_iter().chain(counts).chain(money).collect();
    if !all.is_empty() {
        text.line(format!("Spent: {}.", all.join(", ")));
    }
    if let Some(tokens) = run.spent.get("interrupted_agent_tokens") {
        let money =
            run.spent.get("interrupted_dollars").map(|dollars| format!(" and ${dollars:.2}"));
        text.line(format!(
            "Lost to interruptions: {tokens} agent tokens{}.",
            money.unwrap_or_default()
        ));
    }
    if let Some(ending) = run.outcome.ending.as_ref().filter(|ending| **ending != Ending::Finished)
    {
        text.line(format!("The agent did not finish: {ending}"));
    }
}

pub fn describe_forecasts(text: &mut Text, run: &RunReport) {
    let Some(scores) = &run.forecasts else { return };
    text.line(format!(
        "Forecasts: off by {:.1} on average; {:.0}% of the 80% intervals held; interval score {:.1}.",
        scores.mean_absolute_error, 100.0 * scores.coverage, scores.interval_score
    ));
    if let Some(trend) = scores.trend {
        let skill = or_absent(scores.skill, |skill| format!("{skill:+.2}"));
        text.line(format!("The error changes by {trend:+.1} a trial. Skill against \"same as my last trial\": {skill}."));
    }
}
