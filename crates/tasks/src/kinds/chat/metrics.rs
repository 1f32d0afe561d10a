//! The `chat` kind's scores.

use datapalate_data::Body;
use datapalate_engine::Example;
use datapalate_render::Question;

use super::fields::field_f1;
use super::similarity::{exact, token_f1};
use super::{Chat, command, exchange};
use crate::kind::total;
use crate::{Error, Evaluation, ItemScore, Kind, Metric, Row};

pub fn evaluate(items: &[Row], mut evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
    let questions = evaluation.questions(&Chat, items)?;
    let similarity = match evaluation.scoring.metric {
        Some(Metric::Choice) => return choice(items, evaluation),
        Some(Metric::Likelihood) | None => return likelihood(questions, evaluation),
        Some(Metric::Exact | Metric::Accuracy | Metric::BalancedAccuracy) => {
            Some(exact as fn(&str, &str) -> f64)
        }
        Some(Metric::F1) => Some(token_f1 as _),
        Some(Metric::Fields) => Some(field_f1 as _),
        Some(Metric::Command) => None,
    };
    let replies = evaluation.replies(questions, Default::default())?;
    let outputs: Vec<&str> = replies.iter().map(|reply| without_reasoning(&reply.text)).collect();
    let best = |similarity: fn(&str, &str) -> f64, item: &Row, output: &str| {
        answers(item).iter().map(|answer| similarity(answer, output)).fold(0.0, f64::max)
    };
    let shares = match similarity {
        Some(similarity) => items
            .iter()
            .zip(&outputs)
            .map(|(item, output)| best(similarity, item, output))
            .collect(),
        None => command::score(evaluation.scoring, items, &outputs)?,
    };
    Ok(replies.into_iter().zip(shares).map(|(reply, share)| reply.scored(share)).collect())
}

/// The gold answer, then the others that are as right.
pub fn answers(item: &Row) -> Vec<String> {
    let alternatives = match &item.body {
        Body::Chat { alternatives, .. } => alternatives.as_slice(),
        _ => &[],
    };
    [&[Chat.answer(item)], alternatives].concat()
}

pub fn without_reasoning(reply: &str) -> &str {
    reply.rsplit_once("</think>").map_or(reply, |(_, answer)| answer).trim()
}

fn supervising(Question { prompt, answer }: Question) -> Example {
    let supervised = [vec![false; prompt.len()], vec![true; answer.len()]].concat();
    Example { tokens: [prompt, answer].concat(), supervised }
}

fn mean(log_probs: &[f32]) -> f64 {
    total(log_probs) / log_probs.len() as f64
}

/// 100 over the gold answer's perplexity: the geometric mean of its tokens' probabilities.
fn likelihood(questions: Vec<Question>, evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
    let examples: Vec<Example> = questions.into_iter().map(supervising).collect();
    let score = |log_probs: Vec<f32>| ItemScore {
        score: (100.0 * mean(&log_probs).exp()).min(100.0),
        soft: total(&log_probs),
        output: String::new(),
        is_cut_off: false,
    };
    Ok(evaluation.model.log_probs(&examples, evaluation.progress)?.into_iter().map(score).collect())
}

/// The option with the highest mean token log-probability wins, and the first of equals.
fn choice(items: &[Row], evaluation: Evaluation) -> Result<Vec<ItemScore>, Error> {
    let choices = items.iter().filter_map(|item| match &item.body {
        Body::Choice(choice) => Some(choice),
        _ => None,
    });
    let mut examples = Vec::new();
    for choice in choices.clone() {
        for option in 0..choice.options.len() {
            let mut question = evaluation.renderer.question(&exchange(choice, option))?;
            // The end token says how chatty the model is, and not which option it believes.
            question.answer.truncate((question.answer.len() - 1).max(1));
            examples.push(supervising(question));
        }
    }
    let mut scored = evaluation.model.log_probs(&examples, evaluation.progress)?.into_iter();
    let scores = choices.map(|choice| {
        let options: Vec<Vec<f32>> = scored.by_ref().take(choice.options.len()).collect();
        let likeliest =
            (0..options.len()).min_by(|a, b| mean(&options[*b]).total_cmp(&mean(&options[*a])));
        let output = choice.options[likeliest.unwrap_or_default()].clone();
        let right = output == choice.options[choice.answer];
        ItemScore {
            score: 100.0 * f64::from(right),
            soft: total(&options[choice.answer]),
            output,
            is_cut_off: false,
        }
    });
    Ok(scores.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasoning_is_not_part_of_the_answer() {
        assert_eq!(without_reasoning("<think>\n2 + 2\n</think>\n\n4"), "4");
    }
}
