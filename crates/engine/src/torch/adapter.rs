//! A fresh adapter with the native engine's values, made without loading the model.

use std::collections::BTreeMap;
use std::path::Path;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::native::checkpoint::{Targets, save_adapter};
use crate::native::lora::{first_values, names};
use crate::native::parameter::NamedTensor;
use crate::native::weights::Weights;
use crate::{Error, Lora, Module};

/// Talkie, the model of AutoDataBench's knowledge task, has its own names for [`Module::all`].
const TALKIE: [&str; 7] =
    ["attn_query", "attn_key", "attn_value", "attn_resid", "mlp_gate", "mlp_linear", "mlp_resid"];

struct Projection<'a> {
    /// Its full name, the name of its list of layers, and its own.
    path: &'a str,
    list: &'a str,
    name: &'static str,
    inputs: usize,
    outputs: usize,
}

/// A tensor's layer and module, if it is a projection's weights.
fn projection<'a>(
    (tensor, shape): (&'a str, &[usize]),
) -> Option<((usize, Module), Projection<'a>)> {
    let (path, &[outputs, inputs]) = (tensor.strip_suffix(".weight")?, shape) else { return None };
    let parts: Vec<&str> = path.split('.').collect();
    let [.., list, layer, _, module] = parts[..] else { return None };
    let known = Module::all().into_iter().zip(TALKIE);
    let (module, name) = known
        .flat_map(|(module, other)| [(module, module.path().1), (module, other)])
        .find(|(_, name)| *name == module)?;
    Some(((layer.parse().ok()?, module), Projection { path, list, name, inputs, outputs }))
}

pub fn write_fresh(
    model: &Path,
    base: &str,
    lora: &Lora,
    seed: u64,
    head: Option<NamedTensor>,
    out: &Path,
) -> Result<(), Error> {
    let weights = Weights::of_model(model)?;
    let found: BTreeMap<_, _> = weights.shapes().filter_map(projection).collect();
    let layers = lora.layers.among(found.keys().last().map_or(1, |(layer, _)| layer + 1))?;
    let mut targets = Targets { list: String::new(), layers: layers.clone(), modules: Vec::new() };
    let (mut rng, mut tensors, rank) = (ChaCha8Rng::seed_from_u64(seed), Vec::new(), lora.rank);
    for layer in layers {
        for module in Module::all().into_iter().filter(|module| lora.modules.contains(module)) {
            let &Projection { path, list, name, inputs, outputs } = found.get(&(layer, module)).ok_or_else(|| {
                Error::Invalid(format!(
                    "layer {layer} of {base} has no `{}`. Leave it out of the tuning's `modules`, or train all weights",
                    module.path().1
                ))
            })?;
            let ([a_name, b_name], (a, b)) =
                (names(path), first_values(rank, inputs, outputs, &mut rng));
            tensors.push(NamedTensor { name: a_name, shape: vec![rank, inputs], values: a });
            tensors.push(NamedTensor { name: b_name, shape: vec![outputs, rank], values: b });
            targets.list = list.into();
            targets.modules.extend(Some(name).filter(|name| !targets.modules.contains(name)));
        }
    }
    if tensors.is_empty() || rank == 0 {
        return Err(Error::Invalid("LoRA needs a rank above 0, a layer and a module".into()));
    }
    tensors.extend(head);
    save_adapter(&tensors, lora, &targets, base, out)
}
