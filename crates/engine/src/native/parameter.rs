//! A block of weights held as f32, with its gradient if it is trained.

use super::kernels::Matrix;
use super::weights::Weights;
use crate::Error;

/// How a parameter's matrix maps onto tensors in a checkpoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// One row, holding one-dimensional tensors end to end.
    Vectors,
    /// Matrices of equal width, one below the other.
    Stacked,
    /// One matrix, held transposed.
    Transposed,
}

#[derive(Clone)]
pub struct Parameter {
    pub value: Matrix,
    pub gradient: Option<Matrix>,
    pub form: Form,
    /// The name and first dimension of each tensor in it.
    pub parts: Vec<(String, usize)>,
}

pub trait Trainable {
    /// Those with a gradient, always in the same order.
    fn trained_parameters(&mut self) -> Vec<&mut Parameter>;

    fn trained_tensors(&mut self) -> Vec<NamedTensor> {
        self.trained_parameters().iter().flat_map(|p| p.tensors(&p.value)).collect()
    }
}

#[derive(Clone)]
pub struct NamedTensor {
    pub name: String,
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

impl Parameter {
    pub fn vectors(weights: &Weights, parts: Vec<(String, usize)>) -> Result<Self, Error> {
        let mut values = Vec::new();
        for (name, length) in &parts {
            weights.get(name, &[*length])?.append_all(&mut values);
        }
        let value = Matrix { rows: 1, cols: values.len(), data: values };
        Ok(Self { value, gradient: None, form: Form::Vectors, parts })
    }

    pub fn trained(value: Matrix, form: Form, parts: Vec<(String, usize)>) -> Self {
        let mut parameter = Self { value, gradient: None, form, parts };
        parameter.unfreeze();
        parameter
    }

    pub fn unfreeze(&mut self) {
        self.gradient = Some(Matrix::zeros(self.value.rows, self.value.cols));
    }

    /// Splits `matrix`, which is this parameter's value or gradient, as a checkpoint holds it.
    pub fn tensors(&self, matrix: &Matrix) -> Vec<NamedTensor> {
        let (values, width) = match self.form {
            Form::Vectors => (matrix.data.clone(), None),
            Form::Stacked => (matrix.data.clone(), Some(matrix.cols)),
            Form::Transposed => (matrix.view().t().to_matrix().data, Some(matrix.rows)),
        };
        let mut values = values.into_iter();
        let tensor = |(name, height): &(String, usize)| {
            let shape: Vec<usize> = [Some(*height), width].into_iter().flatten().collect();
            let values = values.by_ref().take(shape.iter().product()).collect();
            NamedTensor { name: name.clone(), shape, values }
        };
        self.parts.iter().map(tensor).collect()
    }
}
