//! Large matrix products, on all cores, through `rten-gemm`.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions, PackedBMatrix};

use super::{Matrix, View};

const SHAPES: &str = "shapes were checked when the model was loaded";

fn executor() -> GemmExecutor {
    GemmExecutor::new()
}

/// Results are the same wherever this name is.
pub fn kernel_name() -> String {
    executor().kernel_name().to_owned()
}

/// The best of a few timings of a typical product, in floating-point operations a second.
pub fn peak_flops() -> f64 {
    let (rows, depth, cols) = (512, 576, 1536);
    let (a, b) = (Matrix::zeros(rows, depth), Packed::new(Matrix::zeros(depth, cols).view()));
    let timings = (0..10).map(|_| {
        let start = std::time::Instant::now();
        std::hint::black_box(b.applied_to(a.view()));
        start.elapsed().as_secs_f64()
    });
    (2 * rows * depth * cols) as f64 / timings.fold(f64::INFINITY, f64::min)
}

fn tensor(view: View<'_>) -> rten_tensor::Matrix<'_, f32> {
    let (shape, strides) = ([view.rows, view.cols], [view.row_stride, view.col_stride]);
    rten_tensor::Matrix::from_slice_with_strides(shape, view.data, strides).expect(SHAPES)
}

/// A right-hand operand laid out once for the kernel, for weights that do not change.
pub struct Packed(PackedBMatrix<f32>);

impl Packed {
    pub fn new(b: View) -> Self {
        Self(executor().prepack_b(tensor(b)))
    }

    /// `a · self`
    pub fn applied_to(&self, a: View) -> Matrix {
        multiply(a, GemmInputB::Packed(&self.0))
    }
}

/// `a · b`
pub fn product(a: View, b: View) -> Matrix {
    multiply(a, GemmInputB::Unpacked(tensor(b)))
}

/// `sum += a · b`
pub fn add_product(sum: &mut Matrix, a: View, b: View) {
    let (a, b) = (GemmInputA::Unpacked(tensor(a)), GemmInputB::Unpacked(tensor(b)));
    let options = GemmOptions { beta: 1.0, ..GemmOptions::default() };
    executor().gemm(&mut sum.data, a, b, options).expect(SHAPES);
}

#[allow(unsafe_code, reason = "clearing the output first would cost a pass on one core")]
fn multiply(a: View, b: GemmInputB<f32>) -> Matrix {
    let (rows, cols) = (a.rows, b.cols());
    let mut data = Vec::with_capacity(rows * cols);
    let out = &mut data.spare_capacity_mut()[..rows * cols];
    let a = GemmInputA::Unpacked(tensor(a));
    let written = executor().gemm_uninit(out, a, b, Default::default()).expect(SHAPES).len();
    // SAFETY: `gemm_uninit` returned the first `written` elements as initialised.
    unsafe { data.set_len(written) };
    Matrix { data, rows, cols }
}
