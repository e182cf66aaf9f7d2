//! A small safe wrapper of gdnn.
//!
//! A context and its handles take one caller at a time, so none of these types is `Send` or `Sync`. Handles hold
//! what they use, so they may be dropped in any order; only a view of a slice has a lifetime.

use std::ffi::{c_void, CStr};
use std::fmt;
use std::marker::PhantomData;
use std::os::raw::c_char;
use std::ptr::null;

/// Any handle. The wrappers' types keep them apart.
type Raw = *mut c_void;

#[link(name = "gdnn")]
extern "C" {
    fn gdnn_context_create(options: *const c_void) -> Raw;
    fn gdnn_context_set(ctx: Raw, key: i32, value: i64) -> i32;
    fn gdnn_context_free(ctx: Raw);
    fn gdnn_error_status(ctx: Raw) -> i32;
    fn gdnn_error_message(ctx: Raw) -> *const c_char;
    fn gdnn_tensor_empty(ctx: Raw) -> Raw;
    fn gdnn_tensor_wrap_const(ctx: Raw, dtype: i32, rank: i32, shape: *const i64, data: *const c_void)
        -> Raw;
    fn gdnn_tensor_data(tensor: Raw) -> *mut c_void;
    fn gdnn_tensor_count(tensor: Raw) -> i64;
    fn gdnn_tensor_free(tensor: Raw);
    fn gdnn_dense(ctx: Raw, inputs: i64, outputs: i64, options: *const c_void) -> Raw;
    fn gdnn_relu(ctx: Raw) -> Raw;
    fn gdnn_tanh(ctx: Raw) -> Raw;
    fn gdnn_sequential(ctx: Raw) -> Raw;
    fn gdnn_append(container: Raw, layer: Raw) -> i32;
    fn gdnn_layer_retain(layer: Raw) -> Raw;
    fn gdnn_layer_free(layer: Raw);
    fn gdnn_net_create(ctx: Raw, layer: Raw) -> Raw;
    fn gdnn_predict(net: Raw, x: Raw, y: Raw) -> i32;
    fn gdnn_train_step(net: Raw, loss: Raw, optimizer: Raw, x: Raw, target: Raw, value: *mut f64) -> i32;
    fn gdnn_net_free(net: Raw);
    fn gdnn_mse(ctx: Raw) -> Raw;
    fn gdnn_cross_entropy(ctx: Raw) -> Raw;
    fn gdnn_loss_free(loss: Raw);
    fn gdnn_sgd(ctx: Raw, layer: Raw, learning_rate: f64) -> Raw;
    fn gdnn_adam(ctx: Raw, layer: Raw, learning_rate: f64) -> Raw;
    fn gdnn_optimizer_set(optimizer: Raw, key: i32, value: f64) -> i32;
    fn gdnn_optimizer_free(optimizer: Raw);
}

const SEED: i32 = 1;
const LEARNING_RATE: i32 = 201;

#[derive(Debug)]
pub struct Error {
    /// A `gdnn_status_code`.
    pub status: i32,
    pub message: String,
}

impl Error {
    pub const INVALID_ARGUMENT: i32 = 1;
    pub const SHAPE_MISMATCH: i32 = 2;
    pub const OUT_OF_MEMORY: i32 = 4;
    pub const NOT_FINITE: i32 = 5;

    /// `ctx` must be alive.
    unsafe fn latest(ctx: Raw) -> Error {
        let message = CStr::from_ptr(gdnn_error_message(ctx)).to_string_lossy().into_owned();
        Error { status: gdnn_error_status(ctx), message }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;

/// One reference to a live handle, which keeps `ctx` alive too. Each `unsafe` call below rests on that.
struct Handle {
    raw: Raw,
    ctx: Raw,
    free: unsafe extern "C" fn(Raw),
}

impl Handle {
    /// Takes the result of a constructor that was given `self.ctx`.
    fn adopt(&self, raw: Raw, free: unsafe extern "C" fn(Raw)) -> Result<Handle> {
        self.check(raw.is_null().into())?;
        Ok(Handle { raw, ctx: self.ctx, free })
    }

    fn check(&self, status: i32) -> Result<()> {
        match status {
            0 => Ok(()),
            _ => Err(unsafe { Error::latest(self.ctx) }),
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        unsafe { (self.free)(self.raw) }
    }
}

pub struct Context(Handle);
pub struct Layer(Handle);
pub struct Loss(Handle);
pub struct Optimizer(Handle);

/// A tensor that reads a slice in place.
pub struct View<'data>(Handle, PhantomData<&'data [u8]>);

pub struct Net {
    handle: Handle,
    output: Handle,
}

/// What a tensor can hold.
///
/// # Safety
/// `DTYPE` must be the `gdnn_dtype` of `Self`.
pub unsafe trait Element {
    const DTYPE: i32;
}

macro_rules! elements {
    ($($element:ty = $dtype:expr),*) => { $(unsafe impl Element for $element { const DTYPE: i32 = $dtype; })* };
}
elements!(f32 = 1, f64 = 2, i32 = 3, i64 = 4, u8 = 5);

impl Context {
    pub fn new(seed: i64) -> Result<Context> {
        let raw = unsafe { gdnn_context_create(null()) };
        if raw.is_null() {
            return Err(Error {
                status: Error::OUT_OF_MEMORY,
                message: "out of memory for a context".into(),
            });
        }
        let handle = Handle { raw, ctx: raw, free: gdnn_context_free };
        handle.check(unsafe { gdnn_context_set(raw, SEED, seed) })?;
        Ok(Context(handle))
    }

    pub fn view<'data, T: Element>(&self, data: &'data [T], shape: &[i64]) -> Result<View<'data>> {
        let rank = i32::try_from(shape.len()).unwrap_or(i32::MAX);
        let raw = unsafe {
            gdnn_tensor_wrap_const(self.0.ctx, T::DTYPE, rank, shape.as_ptr(), data.as_ptr().cast())
        };
        let tensor = self.0.adopt(raw, gdnn_tensor_free)?;
        if unsafe { gdnn_tensor_count(raw) } != data.len() as i64 {
            let message = format!("shape {:?} does not fit {} elements", shape, data.len());
            return Err(Error { status: Error::SHAPE_MISMATCH, message });
        }
        Ok(View(tensor, PhantomData))
    }

    fn layer(&self, raw: Raw) -> Result<Layer> {
        self.0.adopt(raw, gdnn_layer_free).map(Layer)
    }

    pub fn dense(&self, inputs: i64, outputs: i64) -> Result<Layer> {
        self.layer(unsafe { gdnn_dense(self.0.ctx, inputs, outputs, null()) })
    }

    pub fn relu(&self) -> Result<Layer> {
        self.layer(unsafe { gdnn_relu(self.0.ctx) })
    }

    pub fn tanh(&self) -> Result<Layer> {
        self.layer(unsafe { gdnn_tanh(self.0.ctx) })
    }

    pub fn sequential(&self, layers: &[Layer]) -> Result<Layer> {
        let container = self.layer(unsafe { gdnn_sequential(self.0.ctx) })?;
        for layer in layers {
            self.0.check(unsafe { gdnn_append(container.0.raw, gdnn_layer_retain(layer.0.raw)) })?;
        }
        Ok(container)
    }

    pub fn net(&self, model: &Layer) -> Result<Net> {
        Ok(Net {
            handle: self.0.adopt(unsafe { gdnn_net_create(self.0.ctx, model.0.raw) }, gdnn_net_free)?,
            output: self.0.adopt(unsafe { gdnn_tensor_empty(self.0.ctx) }, gdnn_tensor_free)?,
        })
    }

    pub fn mse(&self) -> Result<Loss> {
        self.0.adopt(unsafe { gdnn_mse(self.0.ctx) }, gdnn_loss_free).map(Loss)
    }

    pub fn cross_entropy(&self) -> Result<Loss> {
        self.0.adopt(unsafe { gdnn_cross_entropy(self.0.ctx) }, gdnn_loss_free).map(Loss)
    }

    pub fn sgd(&self, model: &Layer, rate: f64) -> Result<Optimizer> {
        self.0.adopt(unsafe { gdnn_sgd(self.0.ctx, model.0.raw, rate) }, gdnn_optimizer_free).map(Optimizer)
    }

    pub fn adam(&self, model: &Layer, rate: f64) -> Result<Optimizer> {
        self.0.adopt(unsafe { gdnn_adam(self.0.ctx, model.0.raw, rate) }, gdnn_optimizer_free).map(Optimizer)
    }
}

impl Optimizer {
    pub fn set_learning_rate(&mut self, rate: f64) -> Result<()> {
        self.0.check(unsafe { gdnn_optimizer_set(self.0.raw, LEARNING_RATE, rate) })
    }
}

impl Net {
    /// The result borrows the net, whose next call may move it.
    pub fn predict(&mut self, x: &View) -> Result<&[f32]> {
        self.handle.check(unsafe { gdnn_predict(self.handle.raw, x.0.raw, self.output.raw) })?;
        let (data, count) =
            unsafe { (gdnn_tensor_data(self.output.raw), gdnn_tensor_count(self.output.raw)) };
        Ok(if data.is_null() {
            &[]
        } else {
            unsafe { std::slice::from_raw_parts(data.cast(), count as usize) }
        })
    }

    /// Returns the loss.
    pub fn train_step(
        &mut self,
        loss: &Loss,
        optimizer: &mut Optimizer,
        x: &View,
        target: &View,
    ) -> Result<f64> {
        let mut value = 0.0;
        let (net, optimizer) = (self.handle.raw, optimizer.0.raw);
        self.handle.check(unsafe {
            gdnn_train_step(net, loss.0.raw, optimizer, x.0.raw, target.0.raw, &mut value)
        })?;
        Ok(value)
    }
}
