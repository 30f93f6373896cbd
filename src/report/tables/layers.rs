//! Where a model's time goes, and its totals in sentences.

use crate::lists::counted;
use crate::record::Network;
use crate::report::{Table, units};
use crate::verdict::fleet::Model;
use crate::verdict::layers::{LayerTimes, Pass};

fn heading(pass: &Pass) -> String {
    pass.tokens.map_or("Muon step".into(), |tokens| counted(tokens as usize, "token"))
}

pub(in crate::report) fn caption(label: &str, times: &LayerTimes) -> String {
    format!("The linear layers of {} in {} on {label}", times.network.title(), times.dtype)
}

pub(in crate::report) fn table(times: &LayerTimes) -> Table {
    let header = ["layer", "weight", "count"].map(String::from).into_iter();
    let header: Vec<_> = header.chain(times.passes.iter().map(heading)).collect();
    let mut table = Table::new(&header).numeric(1..header.len());
    for (index, layer) in times.network.layers.iter().enumerate() {
        let time = |pass: &Pass| match pass.seconds[index] {
            Some(seconds) => units::time(seconds),
            None if pass.missing.contains(&index) => "not measured".into(),
            None => String::new(),
        };
        let shape = format!("{}x{}", layer.outputs, layer.inputs);
        let own = [layer.name.clone(), shape, layer.matrices().to_string()];
        table.push(own.into_iter().chain(times.passes.iter().map(time)));
    }
    table
}

pub(in crate::report) fn totals(times: &LayerTimes) -> Vec<String> {
    let sentence = |pass: &Pass| {
        let (name, Some(total)) = (heading(pass), pass.total()) else {
            return format!("{}: not measured.", heading(pass));
        };
        let time = units::time(total);
        if !pass.missing.is_empty() {
            let names = pass.missing.iter().map(|&index| &*times.network.layers[index].name);
            let names = Vec::from_iter(names).join(", ");
            return format!(
                "{name}: at least {time}, which leaves out what was not measured: {names}."
            );
        }
        match pass.tokens.map(|tokens| tokens as f64) {
            None => format!("{name}: {time} to orthogonalise the weights, one after another."),
            Some(_) if times.is_too_large() => format!("{name}: {time}, if it fitted."),
            Some(_) if times.network.packed_bits().is_some() => {
                let bits = times.network.packed_bits().unwrap_or_default().floor();
                let bound = times.most_tokens(pass).map_or(
                    "takes the measured bandwidth, so leave out --no-ceilings".into(),
                    |rate| format!("is {} tokens/s", units::figure(rate)),
                );
                format!(
                    "{name}: {time} in {}. For its {bits:.0}-bit weights, the bound from their bytes and the memory's bandwidth {bound}.",
                    times.dtype
                )
            }
            Some(tokens) => {
                let each =
                    (tokens > 1.0).then(|| format!(", or {} a token", units::time(total / tokens)));
                let (each, rate) = (each.unwrap_or_default(), units::figure(tokens / total));
                format!("{name}: {time}{each}, which allows at most {rate} tokens/s.")
            }
        }
    };
    times.passes.iter().map(sentence).collect()
}

pub(in crate::report) fn limits(times: &LayerTimes) -> Vec<String> {
    let mut limits = vec![format!("Left out: {}.", times.network.left_out.join(", "))];
    if times.passes.iter().any(|pass| pass.is_cached && pass.tokens.is_some()) {
        limits.push("Some weights stayed in a cache, as a whole model's may not.".into());
    }
    limits
}

/// What a network takes for inference, and what training adds.
pub(in crate::report) fn footprint(network: &Network) -> Option<String> {
    let (own, [adamw, muon]) =
        (network.footprint?, network.optimiser_bytes()?.map(units::gigabytes));
    let cache = match own.cache_bytes {
        Some(0.0) => String::new(),
        Some(bytes) => format!(
            ", and its KV cache {} for {}",
            units::gigabytes(bytes),
            counted(own.context as usize, "token")
        ),
        None => ", and its KV cache is not known".into(),
    };
    let (title, weights) = (network.title(), units::gigabytes(own.weight_bytes));
    Some(format!(
        "The weights of {title} take {weights}{cache}. Training adds {adamw} of AdamW's state, or {muon} with Muon."
    ))
}

pub(in crate::report) fn fit(model: &Model, network: &Network) -> Option<String> {
    let (cards, memory) = (model.cards_for(network)?, units::gigabytes(model.card_bytes()?));
    Some(match cards {
        1 => format!("It fits in the {memory} of {}.", model.title.name),
        _ => format!(
            "It does not fit in the {memory} of {}, and would take {cards} of them.",
            model.title.name
        ),
    })
}
