//! A fresh adapter with the native engine's values, made without loading the model's weights.

use std::collections::BTreeMap;
use std::path::Path;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::Deserialize;

use crate::native::checkpoint::{Targets, save_adapter};
use crate::native::lora::{first_values, names};
use crate::native::parameter::NamedTensor;
use crate::{Error, Lora, Module};

/// Talkie, the model of AutoDataBench's knowledge task, has its own names for [`Module::all`].
const TALKIE: [&str; 7] =
    ["attn_query", "attn_key", "attn_value", "attn_resid", "mlp_gate", "mlp_linear", "mlp_resid"];
/// Within the names of the parts of a model that do not read text.
const OTHER_SENSES: [&str; 3] = ["vision", "visual", "audio"];

/// A linear layer, named as in the loaded model, which may differ from the model's files.
#[derive(Deserialize)]
pub struct Linear {
    path: String,
    inputs: usize,
    outputs: usize,
}

struct Projection<'a> {
    linear: &'a Linear,
    /// The name of its list of layers, and its own.
    list: &'a str,
    name: &'static str,
}

/// Its layer and module, if it is one that LoRA may adapt.
fn projection(linear: &Linear) -> Option<((usize, Module), Projection<'_>)> {
    let parts: Vec<&str> = linear.path.split('.').collect();
    let [.., list, layer, _, module] = parts[..] else { return None };
    let known = Module::all().into_iter().zip(TALKIE);
    let (module, name) = known
        .flat_map(|(module, other)| [(module, module.path().1), (module, other)])
        .find(|(_, name)| *name == module)?;
    Some(((layer.parse().ok()?, module), Projection { linear, list, name }))
}

pub fn write_fresh(
    model: &[Linear],
    base: &str,
    lora: &Lora,
    seed: u64,
    head: Option<NamedTensor>,
    out: &Path,
) -> Result<(), Error> {
    let (of_text, others): (Vec<_>, Vec<_>) = (model.iter())
        .partition(|linear| !OTHER_SENSES.iter().any(|sense| linear.path.contains(sense)));
    let found: BTreeMap<_, _> = of_text.into_iter().filter_map(projection).collect();
    let layers = lora.layers.among(found.keys().last().map_or(1, |(layer, _)| layer + 1))?;
    let modules = Vec::from_iter(Module::all().into_iter().filter(|it| lora.modules.contains(it)));
    // A hybrid model has attention in only some of its layers.
    let is_nowhere = |module: &&Module| found.keys().all(|(_, other)| other != *module);
    if let Some(module) = modules.iter().find(is_nowhere) {
        return Err(Error::Invalid(format!(
            "{base} has no `{}`. Leave it out of the tuning's `modules`, or train all weights",
            module.path().1
        )));
    }
    let mut targets = Targets {
        list: String::new(),
        layers: layers.clone(),
        modules: Vec::new(),
        excluded: others.into_iter().map(|linear| linear.path.clone()).collect(),
    };
    let (mut rng, mut tensors, rank) = (ChaCha8Rng::seed_from_u64(seed), Vec::new(), lora.rank);
    let wanted = layers.into_iter().flat_map(|layer| modules.iter().map(move |it| (layer, *it)));
    for &Projection { linear, list, name } in wanted.filter_map(|key| found.get(&key)) {
        let Linear { ref path, inputs, outputs } = *linear;
        let ([a_name, b_name], (a, b)) =
            (names(path), first_values(rank, inputs, outputs, &mut rng));
        tensors.push(NamedTensor { name: a_name, shape: vec![rank, inputs], values: a });
        tensors.push(NamedTensor { name: b_name, shape: vec![outputs, rank], values: b });
        targets.list = list.into();
        targets.modules.extend(Some(name).filter(|name| !targets.modules.contains(name)));
    }
    if tensors.is_empty() || rank == 0 {
        return Err(Error::Invalid("LoRA needs a rank above 0, a layer and a module".into()));
    }
    tensors.extend(head);
    save_adapter(&tensors, lora, &targets, base, out)
}
