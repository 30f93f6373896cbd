//! The GPU back end. [`kernel`] plans work as plain data, and [`runtime`] runs it, through wgpu or
//! through OpenCL with the shaders printed by [`opencl_c`].

pub mod kernel;
pub mod opencl_c;
pub mod runtime;
