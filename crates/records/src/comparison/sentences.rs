//! A comparison in words, which the terminal, the page and Markdown share.

use datapalate_stats::{Difference, Look, Needed};
use datapalate_tasks::Metric;
use datapalate_tasks::changes::Counts;

use super::{Comparison, Ending, Entry, Pair, Part, Soft, Unit, Verdict, Worth};
use crate::{cuts, duration};

/// Of slices that differ, so many are named.
const NAMED: usize = 3;

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Equivalent => "equivalent",
            Self::NotDistinguishable => "not distinguishable",
        }
    }
}

impl Comparison {
    /// The datasets, and then the references.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.datasets.iter().chain(&self.references.random).chain([&self.references.base])
    }

    /// The verdict, with all that must be read together with it.
    pub fn headline(&self, pair: &Pair) -> String {
        let Pair { a, b, difference, .. } = pair;
        let samples =
            self.sample_rows.map(|rows| format!(", on paired samples of at most {rows} rows"));
        let (samples, sizes) = (samples.unwrap_or_default(), pair.size_clause());
        let relation = match pair.verdict.filter(|_| difference.covers_seeds) {
            Some(Verdict::Better) => "better than",
            Some(Verdict::Worse) => "worse than",
            Some(Verdict::Equivalent) => "equivalent to",
            Some(Verdict::NotDistinguishable) => "not distinguishable from",
            None => {
                return format!(
                    "{a} - {b} is {difference} on one seed{samples}, which gives no verdict{sizes}."
                );
            }
        };
        let model = &self.conditions.model;
        format!(
            "{a} is {relation} {b}: {difference}{samples}, for {model} under this recipe{sizes}."
        )
    }

    /// What else there is to say of a pair, a sentence or two each.
    pub fn remarks(&self, pair: &Pair) -> Vec<String> {
        let hidden = pair.hidden.as_ref().map(|hidden| format!("On hidden it is {hidden}."));
        let all = [
            self.doubt(pair),
            self.second_verdict(pair),
            hidden,
            pair.places(),
            pair.edits(),
            pair.rate(),
        ];
        all.into_iter().flatten().collect()
    }

    fn second_verdict(&self, pair: &Pair) -> Option<String> {
        let Soft { difference, verdict, unit } = pair.soft.as_ref()?;
        let Some(verdict) = verdict else { return Some(format!("Soft score {difference:.2}.")) };
        let sign = |found: &Difference| (found.is_gain(), found.is_loss());
        let meaning = match (sign(&pair.difference), sign(difference)) {
            // That metric is a probability too, and no answer is written.
            _ if self.conditions.metric == Some(Metric::Likelihood) => "",
            (first, second) if first == second => "",
            (_, (false, false)) => {
                " So the answers changed, without the model growing clearly more or less sure."
            }
            ((false, false), (true, _)) => {
                " So the model is surer of the right answers, but not shown to give them more often."
            }
            ((false, false), _) => {
                " So the model is less sure of the right answers, but not shown to give them less often."
            }
            _ => " The two disagree, so go by the first unless you use the probabilities.",
        };
        let unit = if *unit == Unit::Probability { "probability" } else { "log-probability" };
        Some(format!(
            "By the right answers' {unit} it is {}: {difference:.2}.{meaning}",
            verdict.word()
        ))
    }

    /// How large a difference that cannot be told may be, and what would settle it.
    fn doubt(&self, pair: &Pair) -> Option<String> {
        let (Needed { seeds, items, both }, [low, high]) =
            (pair.needed?, pair.difference.interval()?);
        let on = if self.sample_rows.is_some() { "On such samples, " } else { "" };
        let bounds = format!(
            "{on}{} is at most {high:.1} points better, and at most {:.1} worse.",
            pair.a, -low
        );
        let priced = |seeds: usize| {
            let time = self.seed_seconds.map(|each| each * (seeds - self.options.seeds) as f64);
            let cost = time.map(|time| format!(" ({} more)", duration(time)));
            format!("{seeds} seeds{}", cost.unwrap_or_default())
        };
        let ways = [
            seeds.filter(|seeds| *seeds > self.options.seeds).map(priced),
            items.map(|items| format!("{items} items")),
            both.map(|[seeds, items]| format!("{items} items and {}", priced(seeds))),
        ];
        let ways = Vec::from_iter(ways.into_iter().flatten());
        Some(match ways.as_slice() {
            _ if pair.difference.difference == 0.0 => bounds,
            [] => format!("{bounds} So small a difference is out of reach."),
            _ => format!(
                "{bounds} Telling a difference of this size would take about {}.",
                ways.join(", or ")
            ),
        })
    }

    /// What holds for all the pairs.
    pub fn notes(&self) -> Vec<String> {
        let doublings = self.datasets.iter().filter_map(Entry::doubling);
        let cut = cuts(self.entries().map(|entry| (entry.name.as_str(), entry.cut_rows)));
        doublings
            .chain([self.sampling(), self.left_out(), cut, self.basis()].into_iter().flatten())
            .collect()
    }

    fn sampling(&self) -> Option<String> {
        let rows = self.sample_rows?;
        let sizes = self.datasets.iter().filter_map(|entry| Some(entry.file_rows?.to_string()));
        Some(format!(
            "To fit the time, each seed was trained on at most {rows} of the {} rows. --seeds 3 trains on all.",
            Vec::from_iter(sizes).join(" and ")
        ))
    }

    fn left_out(&self) -> Option<String> {
        let (scored, hidden) = (self.items_left_out, self.hidden_items_left_out);
        let also =
            if hidden > 0 { format!(", as are {hidden} hidden ones") } else { String::new() };
        let all = scored + self.references.base.combined.items;
        let (are, them) = if scored == 1 && hidden == 0 { ("is", "it") } else { ("are", "them") };
        (scored + hidden > 0).then(|| {
            format!("{scored} of the {all} items {are} left out for every dataset{also}, because a dataset copies {them}.")
        })
    }

    fn basis(&self) -> Option<String> {
        let corrected = match self.pairs.len() {
            0 | 1 => String::new(),
            pairs => format!(", and the pairs' are corrected for there being {pairs}"),
        };
        let ending = match self.ending {
            None => "",
            // A scoring command may have changed since.
            Some(Ending::Clear) if self.pairs.iter().any(|pair| pair.needed.is_some()) => "",
            Some(Ending::Clear) => " The answer was clear, so no more were trained.",
            Some(Ending::Items) => " More seeds would hardly narrow them: the items are the limit.",
            Some(Ending::Minutes) => " More would not fit into --minutes.",
            Some(Ending::Seeds) => " No more are added unless --seeds asks for them.",
        };
        let seeds = self.options.seeds;
        let has_fewer = self.references.random.is_some() || self.options.curve;
        let fewer = match has_fewer && self.ending.is_some() && seeds > Look::FEWEST_SEEDS {
            true => format!(" ({} for a curve and for random)", Look::FEWEST_SEEDS),
            false => String::new(),
        };
        (seeds > 1).then(|| {
            format!("Intervals are 95% and cover both the items and {seeds} training seeds{fewer}{corrected}.{ending}")
        })
    }
}

impl Entry {
    fn doubling(&self) -> Option<String> {
        let ([.., half, all], Some(gain)) = (self.curve.as_slice(), &self.doubling) else {
            return None;
        };
        let (from, to) = (half.rows, all.rows);
        Some(format!("Going from {from} to {to} rows of {} gave {gain}.", self.name))
    }
}

impl Pair {
    /// What belongs to the verdict's own sentence when the sizes differ. Empty otherwise.
    fn size_clause(&self) -> String {
        let Some(ratio) = self.size_ratio else { return String::new() };
        let (larger, times) = if ratio > 1.0 { (&self.a, ratio) } else { (&self.b, 1.0 / ratio) };
        let larger_leads =
            if ratio > 1.0 { self.difference.is_gain() } else { self.difference.is_loss() };
        let doubt = if larger_leads { ", so its size may be the cause" } else { "" };
        format!("; {larger} is larger, with {times:.1} times the supervised tokens{doubt}")
    }

    fn places(&self) -> Option<String> {
        let side = |verdict: Verdict| {
            let mut found =
                Vec::from_iter(self.slices.iter().filter(|part| part.verdict == Some(verdict)));
            let size = |part: &Part| part.difference.difference.abs();
            found.sort_by(|a, b| size(b).total_cmp(&size(a)));
            let described =
                |part: &&Part| format!("{} ({:+.1})", part.name, part.difference.difference);
            let named = Vec::from_iter(found.iter().take(NAMED).map(described)).join(", ");
            let more = (found.len() > NAMED).then(|| format!(" and {} more", found.len() - NAMED));
            (!found.is_empty()).then(|| {
                format!("It is {} on {named}{}.", verdict.word(), more.unwrap_or_default())
            })
        };
        let sides = Vec::from_iter([Verdict::Worse, Verdict::Better].into_iter().filter_map(side));
        (!sides.is_empty()).then(|| sides.join(" "))
    }

    fn edits(&self) -> Option<String> {
        let Counts { kept, edited, added, dropped } = self.changes?;
        Some(format!(
            "Its rows: {edited} edited, {added} added, {dropped} removed and {kept} unchanged."
        ))
    }

    fn rate(&self) -> Option<String> {
        let Worth { rows, at_least } = self.worth?;
        let (better, worse) =
            if self.difference.is_gain() { (&self.a, &self.b) } else { (&self.b, &self.a) };
        let about = if at_least { "at least" } else { "about" };
        Some(format!("One row of {better} is worth {about} {rows:.1} of {worse}."))
    }
}
