//! 16×16 cooperative matrices, as AMD's MFMA instruction. `shaders/opencl/cdna.cl` has the layout.

use wgpu::naga::{CooperativeData, CooperativeRole, Scalar, TypeInner, VectorSize};

use super::expressions::Value;
use super::{Printer, refuse};
use crate::Result;

impl Printer<'_> {
    pub fn fragment_load(&self, fragment: Value, data: &CooperativeData) -> Result<String> {
        Ok(format!("({})({})", self.type_of(fragment)?, self.places(fragment, data)?.join(", ")))
    }

    pub fn fragment_store(&self, fragment: Value, data: &CooperativeData) -> Result<String> {
        let mut text = String::new();
        for (index, place) in self.places(fragment, data)?.iter().enumerate() {
            text += &format!("{place} = {}; ", self.component(fragment, index)?);
        }
        Ok(text.trim_end().into())
    }

    pub fn fragment_product(&self, operands: [Value; 3]) -> Result<String> {
        if operands.map(|operand| self.kind(operand).1) != [Scalar::F16, Scalar::F16, Scalar::F32] {
            return refuse("cooperative products other than f16 with f32 sums");
        }
        Ok(format!("wave_mfma({})", self.values(&operands)?.join(", ")))
    }

    /// Where this lane's four elements lie. The stride counts whatever the pointer points to.
    fn places(&self, fragment: Value, data: &CooperativeData) -> Result<[String; 4]> {
        let (origin, stride) = (self.value(data.pointer)?, self.value(data.stride)?);
        let (role, scalar) = self.kind(fragment);
        let lines_are_contiguous = (role == CooperativeRole::A) == data.row_major;
        let place: fn(&str, usize) -> String =
            match (self.pointee(data.pointer), lines_are_contiguous) {
                (inner, _) if inner.scalar() != Some(scalar) => {
                    return refuse("a fragment in memory of another type");
                }
                (TypeInner::Scalar(_), true) => {
                    |stride, e| format!("[FRAGMENT_LINE * {stride} + 4 * FRAGMENT_QUAD + {e}]")
                }
                (TypeInner::Scalar(_), false) => {
                    |stride, e| format!("[(4 * FRAGMENT_QUAD + {e}) * {stride} + FRAGMENT_LINE]")
                }
                (TypeInner::Vector { size: VectorSize::Quad, .. }, true) => {
                    |stride, e| format!("[FRAGMENT_LINE * {stride} + FRAGMENT_QUAD].s{e}")
                }
                _ => return refuse("a fragment that lies across the vectors of its memory"),
            };
        Ok([0, 1, 2, 3].map(|element| format!("(&{origin}){}", place(&stride, element))))
    }

    fn kind(&self, fragment: Value) -> (CooperativeRole, Scalar) {
        match *self.inner(fragment) {
            TypeInner::CooperativeMatrix { role, scalar, .. } => (role, scalar),
            _ => unreachable!("the module has been validated"),
        }
    }
}
