//! A projection `y = x · Wᵀ + b`, frozen or trained, with any adapters.
//!
//! Projections that share an input (q, k and v; gate and up) are stacked into one product.

use std::sync::{Arc, OnceLock};

use super::kernels::{Matrix, Operand, Products, add};
use super::lora::{Adapter, Start};
use super::parameter::{Form, Parameter};
use super::weights::{Tensor, Weights};
use crate::{Error, Lora};

#[derive(Clone)]
pub struct Linear {
    /// The name and output width of each stacked projection.
    modules: Vec<(String, usize)>,
    inputs: usize,
    weight: Weight,
    bias: Option<Parameter>,
    adapters: Vec<Adapter>,
    /// Of the weight. An adapter's are always f32.
    products: Products,
}

#[derive(Clone)]
enum Weight {
    Frozen(Arc<Frozen>),
    Trained(Parameter),
}

/// Shared by every copy of the model, and packed for each direction when first used in it.
#[derive(Default)]
struct Frozen {
    tensors: Vec<Tensor>,
    merged: Vec<Adapter>,
    forward: OnceLock<Operand>,
    backward: OnceLock<Operand>,
}

impl Frozen {
    fn matrix(&self, inputs: usize) -> Matrix {
        let outputs: usize = self.tensors.iter().map(|tensor| tensor.shape[0]).sum();
        let mut values = Vec::with_capacity(outputs * inputs);
        self.tensors.iter().for_each(|tensor| tensor.append_all(&mut values));
        let mut matrix = Matrix::new(values, inputs);
        self.merged.iter().for_each(|adapter| adapter.merge_into(&mut matrix));
        matrix
    }
}

impl Linear {
    pub fn load(
        weights: &Weights,
        modules: Vec<(String, usize)>,
        inputs: usize,
    ) -> Result<Self, Error> {
        let tensors = tensor_names(&modules, "weight")
            .iter()
            .map(|(name, outputs)| weights.get(name, &[*outputs, inputs]))
            .collect::<Result<_, _>>()?;
        let biases = tensor_names(&modules, "bias");
        let biased = biases.iter().any(|(name, _)| weights.has(name));
        Ok(Self {
            weight: Weight::Frozen(Arc::new(Frozen { tensors, ..Frozen::default() })),
            bias: biased.then(|| Parameter::vectors(weights, biases)).transpose()?,
            adapters: Vec::new(),
            products: Products::F32,
            modules,
            inputs,
        })
    }

    /// A projection that is trained from these values.
    pub fn trained(name: &str, weight: Matrix, bias: Option<Vec<f32>>) -> Self {
        let (modules, inputs) = (vec![(name.to_owned(), weight.rows)], weight.cols);
        let bias = bias.map(|bias| {
            let bias = Matrix::new(bias, weight.rows);
            Parameter::trained(bias, Form::Vectors, tensor_names(&modules, "bias"))
        });
        let weight = Parameter::trained(weight, Form::Stacked, tensor_names(&modules, "weight"));
        Self {
            weight: Weight::Trained(weight),
            bias,
            adapters: Vec::new(),
            products: Products::F32,
            modules,
            inputs,
        }
    }

    /// Before its first use.
    #[must_use]
    pub fn with_products(self, products: Products) -> Self {
        Self { products, ..self }
    }

    /// Puts an adapter on each stacked projection that `lora` names.
    pub fn adapt(&mut self, lora: &Lora, start: &mut Start) -> Result<(), Error> {
        let mut column = 0;
        for (name, outputs) in &self.modules {
            if lora.modules.iter().any(|module| name.ends_with(module.path().1)) {
                let columns = column..column + outputs;
                self.adapters.push(Adapter::new(name, self.inputs, columns, lora, start)?);
            }
            column += outputs;
        }
        Ok(())
    }

    /// Folds the adapters into the weights, so that inference does not pay for them. Not so in
    /// bf16, which would round most of what they learnt away.
    pub fn merge(&mut self) {
        if let (Weight::Frozen(base), [_, ..], Products::F32) =
            (&self.weight, &*self.adapters, self.products)
        {
            let (tensors, merged) = (base.tensors.clone(), std::mem::take(&mut self.adapters));
            self.weight = Weight::Frozen(Arc::new(Frozen { tensors, merged, ..Frozen::default() }));
        }
    }

    pub fn unfreeze(&mut self) {
        if let Weight::Frozen(frozen) = &self.weight {
            let (value, parts) =
                (frozen.matrix(self.inputs), tensor_names(&self.modules, "weight"));
            self.weight = Weight::Trained(Parameter::trained(value, Form::Stacked, parts));
        }
        self.bias.iter_mut().for_each(Parameter::unfreeze);
    }

    pub fn parameters(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let weight = match &mut self.weight {
            Weight::Trained(weight) => Some(weight),
            Weight::Frozen(_) => None,
        };
        let adapters = self.adapters.iter_mut().flat_map(|Adapter { a, b, .. }| [a, b]);
        weight.into_iter().chain(&mut self.bias).chain(adapters)
    }

    /// Returns `y`, and what each adapter needs for the backward pass.
    pub fn forward(&self, x: &Matrix) -> (Matrix, Vec<Matrix>) {
        let mut y = match &self.weight {
            Weight::Trained(weight) => self.products.of(x.view(), weight.value.view().t()),
            Weight::Frozen(frozen) => {
                let pack = || self.products.lasting_operand(frozen.matrix(self.inputs).view().t());
                kept_in(&frozen.forward, pack).applied_to(x.view())
            }
        };
        if let Some(bias) = &self.bias {
            y.for_rows(
                #[inline(always)]
                |_, y| add(y, &bias.value.data),
            );
        }
        let lows = self.adapters.iter().map(|adapter| adapter.forward(x, &mut y)).collect();
        (y, lows)
    }

    /// Adds to the gradients, and returns that of `x`.
    pub fn backward(&mut self, x: &Matrix, lows: &[Matrix], dy: &Matrix) -> Matrix {
        let mut dx = match &self.weight {
            Weight::Trained(weight) => self.products.of(dy.view(), weight.value.view()),
            Weight::Frozen(frozen) => {
                let pack = || self.products.lasting_operand(frozen.matrix(self.inputs).view());
                kept_in(&frozen.backward, pack).applied_to(dy.view())
            }
        };
        self.add_gradients(x, lows, dy, Some(&mut dx));
        dx
    }

    /// The backward pass without its largest product, for when nothing below is trained.
    pub fn add_gradients(
        &mut self,
        x: &Matrix,
        lows: &[Matrix],
        dy: &Matrix,
        mut dx: Option<&mut Matrix>,
    ) {
        let to_weight = || {
            if let Weight::Trained(Parameter { gradient: Some(gradient), .. }) = &mut self.weight {
                self.products.add_to(gradient, dy.view().t(), x.view());
            }
        };
        let to_bias = || {
            if let Some(Parameter { gradient: Some(gradient), .. }) = &mut self.bias {
                (0..dy.rows).for_each(|row| add(&mut gradient.data, dy.row(row)));
            }
        };
        rayon::join(to_bias, to_weight);
        for (adapter, low) in self.adapters.iter_mut().zip(lows) {
            adapter.backward(x, low, dy, dx.as_deref_mut());
        }
    }

    /// The rows of W that `ids` name: an embedding is a projection read the other way.
    pub fn look_up(&self, ids: &[u32]) -> Matrix {
        let mut values = Vec::with_capacity(ids.len() * self.inputs);
        for row in ids.iter().map(|id| *id as usize) {
            match &self.weight {
                Weight::Trained(weight) => values.extend(weight.value.row(row)),
                Weight::Frozen(frozen) => {
                    frozen.tensors[0]
                        .append(row * self.inputs..(row + 1) * self.inputs, &mut values);
                }
            }
        }
        Matrix::new(values, self.inputs)
    }

    pub fn look_up_backward(&mut self, ids: &[u32], d_rows: &Matrix) {
        if let Weight::Trained(Parameter { gradient: Some(gradient), .. }) = &mut self.weight {
            for (index, id) in ids.iter().enumerate() {
                add(gradient.row_mut(*id as usize), d_rows.row(index));
            }
        }
    }
}

/// Packs outside the cell's lock, even if two threads then do it. While a thread waits for its
/// helpers it takes up other work, which may need the same cell.
fn kept_in(cell: &OnceLock<Operand>, pack: impl FnOnce() -> Operand) -> &Operand {
    cell.get().unwrap_or_else(|| {
        let packed = pack();
        cell.get_or_init(|| packed)
    })
}

fn tensor_names(modules: &[(String, usize)], suffix: &str) -> Vec<(String, usize)> {
    modules.iter().map(|(name, outputs)| (format!("{name}.{suffix}"), *outputs)).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rayon::prelude::*;
    use safetensors::tensor::TensorView;

    use super::*;

    #[test]
    fn many_threads_can_be_the_first_to_use_it() {
        let (file, bytes) = (tempfile::NamedTempFile::new().unwrap(), vec![0; 4 * 64 * 2048]);
        let tensor = TensorView::new(safetensors::Dtype::F32, vec![2048, 64], &bytes).unwrap();
        std::fs::write(&file, safetensors::serialize([("w.weight", tensor)], None).unwrap())
            .unwrap();
        let weights = Weights::of_file(file.path()).unwrap();
        let (pool, (done, wait)) = (
            rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap(),
            std::sync::mpsc::channel(),
        );
        pool.spawn(move || {
            for _ in 0..100 {
                let load = |_| Linear::load(&weights, vec![("w".into(), 2048)], 64).unwrap();
                let layers = Vec::from_iter((0..4).map(load));
                (0..64).into_par_iter().with_max_len(1).for_each(|index| {
                    layers[index % 4].forward(&Matrix::zeros(1, 64));
                });
            }
            done.send(()).unwrap();
        });
        wait.recv_timeout(Duration::from_secs(120)).expect("the threads wait for each other");
    }
}
