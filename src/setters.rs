//! Builder methods for structs that may gain fields, and so have no literal outside this crate.

/// Gives a struct one method for each line `method => field: type`.
macro_rules! setters {
    ($type:ty { $($method:ident => $field:ident: $value:ty),+ $(,)? }) => {
        impl $type {
            $(
                #[doc = concat!("The same with another [`", stringify!($field), "`](field@Self::", stringify!($field), ").")]
                #[must_use]
                pub fn $method(self, $field: $value) -> Self {
                    Self { $field, ..self }
                }
            )+
        }
    };
}
pub(crate) use setters;
