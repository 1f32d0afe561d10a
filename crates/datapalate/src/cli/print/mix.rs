//! How the result of `mix` reads.

use crate::commands::Mixed;
use datapalate_init::mix::Corpus;
use datapalate_records::quoted;

use crate::cli::text::Text;

pub fn describe(Mixed { manifest, out }: &Mixed) -> Text {
    let (repeat, mut text) = (manifest.repeat, Text::default());
    let corpora = [&manifest.without, &manifest.with];
    let path = |corpus: &Corpus| out.join(corpus.file).display().to_string();
    let row = |corpus: &Corpus| {
        let counts =
            [corpus.documents, corpus.tokens, corpus.base_tokens, corpus.trajectory_tokens];
        [path(corpus)].into_iter().chain(counts.map(|count| count.to_string())).collect()
    };
    text.table(
        ["corpus", "documents", "tokens", "of the base", "of trajectories"],
        corpora.map(row),
    );
    text.line(format!(
        "Trajectories are {:.2}% of the second: {} distinct tokens × {repeat}.",
        100.0 * manifest.share,
        manifest.distinct_trajectory_tokens
    ));
    if manifest.whole_trajectory_documents == 0 {
        text.line("No trajectory fits whole, so this holds only the start of one, which is mostly the task's briefing. Raise --tokens or --share, or lower --repeat.");
    }
    let [without, with] = corpora.map(|corpus| quoted(&path(corpus)));
    text.gap().line("Next, on a task made with `init --fine-tuning`:");
    text.line(format!("  datapalate compare TASK {with} {without}"));
    text
}
