//! A user's sheet of prices, and which of its rows each contender has.

use std::collections::HashMap;
use std::path::Path;

use itertools::Itertools;

use super::ranking::Contender;
use crate::error::{Error, Result};
use crate::platform::models::model_words;
use crate::platform::published::Published;
use crate::record::{Columns, MOST_SETTINGS_MIB, Numbers, Sheet, read_text};

/// After a model's name, each of these makes it another model.
const VARIANTS: [&str; 15] = [
    "ti", "super", "xt", "xtx", "gre", "x", "s", "d", "m", "pro", "max", "ultra", "ada", "laptop",
    "mobile",
];

#[derive(Default)]
pub(crate) struct Prices {
    /// Each contender has its price here, in their order.
    pub of_contenders: Vec<Option<f64>>,
    /// What the sheet has beside its numbers, such as `€` or `$/h`.
    pub currency: String,
    /// Each contender's overall speed over its price, with the best as 1.
    pub values: Vec<Option<f64>>,
    pub notes: Vec<String>,
}

struct Offer {
    line: u64,
    name: String,
    words: Vec<String>,
    price: f64,
}

impl Prices {
    pub fn read(path: &Path, contenders: &[Contender]) -> Result<Self> {
        Self::of(&read_text(path, MOST_SETTINGS_MIB)?, contenders)
            .map_err(|cause| Error::file(path, cause))
    }

    fn of(text: &str, contenders: &[Contender]) -> Result<Self, String> {
        let (offers, currency) = offers(text)?;
        let mut prices = Self { currency, ..Self::default() };
        let mut takers: HashMap<u64, &Contender> = HashMap::new();
        for contender in contenders {
            let offer = offer_for(contender, &offers)?;
            let setup = &contender.model.setup;
            if let Some(offer) = offer
                && let Some(other) = takers.insert(offer.line, contender)
                && !contender.is_same_card(other)
            {
                return Err(format!(
                    "line {}: '{:.60}' could be {} or {}; give each a row with its full name",
                    offer.line, offer.name, other.model.title.name, contender.model.title.name
                ));
            }
            let cards = contender.devices() as f64 / if setup.is_die { 2.0 } else { 1.0 };
            prices.of_contenders.push(offer.map(|offer| offer.price * cards));
            if offer.is_none() && contender.model.library.is_none() && !contender.is_sum {
                prices
                    .notes
                    .push(format!("the sheet has no price for {}", contender.model.title.name));
            }
        }
        if takers.is_empty() {
            let example = contenders.first().map_or("", |own| &own.model.title.name);
            return Err(format!(
                "has no row for any device in the results; name one as in '{example}'"
            ));
        }
        prices.notes.dedup();
        let priced = contenders.iter().zip(&prices.of_contenders);
        let values: Vec<_> = priced.map(|(own, &price)| Some(own.speed? / price?)).collect();
        let best = values.iter().flatten().copied().fold(0.0, f64::max);
        prices.values = values.into_iter().map(|value| Some(value? / best)).collect();
        Ok(prices)
    }
}

/// The rows that have a price, and their currency.
fn offers(text: &str) -> Result<(Vec<Offer>, String), String> {
    let alias = |header: &str| match header {
        "name" | "device" | "devicename" | "gpu" | "card" | "contender" => Some("model"),
        "pricecurrency" | "ccy" => Some("currency"),
        _ => (header.starts_with("price") || header.starts_with("cost")).then_some("price"),
    };
    let columns = Columns {
        required: &["model", "price"],
        numeric: &["price"],
        numbers: Numbers::Prices,
        alias,
        first_line: 1,
    };
    let sheet = Sheet::find(text, &columns)?.ok_or(
        "has no row that names the columns model and price; add one, and save the sheet as CSV",
    )?;
    let (mut offers, mut currency) = (Vec::new(), String::new());
    for line in sheet.lines() {
        let Some(price) = line.figure("price")? else { continue };
        let name = line.required("model", line.text("model"))?;
        let own = line.text("currency").map_or_else(|| line.currency("price"), Into::into);
        if !(1e-9..1e15).contains(&price) {
            return Err(line.fault(format!("the price is {price:e}; mend it, or leave it empty")));
        }
        let sign = line.currency("price");
        let mut words = sign.split(|letter: char| !letter.is_alphabetic());
        if words.any(|word| ["k", "K", "M"].contains(&word)) {
            let cause = format!("the price is abbreviated with '{sign:.20}'; write all its digits");
            return Err(line.fault(cause));
        }
        if currency.is_empty() {
            currency = own;
        } else if !own.is_empty() && !own.eq_ignore_ascii_case(&currency) {
            return Err(format!(
                "line {} has a price in '{own:.20}' and an earlier one in '{currency:.20}'; use one currency",
                line.number
            ));
        }
        let words = model_words(name);
        offers.push(Offer { line: line.number, name: name.into(), words, price });
    }
    Ok((offers, currency))
}

/// The row that names the contender's label, or else that comes closest to its model's name.
fn offer_for<'a>(contender: &Contender, offers: &'a [Offer]) -> Result<Option<&'a Offer>, String> {
    let (setup, device) = (&contender.model.setup, &contender.model.device);
    if contender.model.library.is_some() || setup.is_mixed {
        return Ok(None);
    }
    let names = [Some(&*setup.name), Published::of(device).map(|peaks| &*peaks.model)];
    let names: Vec<_> = names.into_iter().flatten().map(model_words).collect();
    let label = setup.run_label.as_deref().map(str::to_lowercase);
    let fit = |offer: &Offer| {
        if label == Some(offer.name.to_lowercase()) {
            return Some((usize::MAX, true));
        }
        let words = &offer.words;
        let alike = names.iter().filter(|name| holds(name, words) || holds(words, name));
        alike.map(|name| (name.len().min(words.len()), name == words)).max()
    };
    let fitting = offers.iter().filter_map(|offer| Some((offer, fit(offer)?)));
    let mut best = fitting.max_set_by_key(|&(_, fit)| fit).into_iter().map(|(offer, _)| offer);
    let Some(first) = best.next() else { return Ok(None) };
    match best.find(|other| other.price != first.price) {
        Some(other) => Err(format!(
            "lines {} and {} both give a price for {}; keep one",
            first.line, other.line, contender.model.title.name
        )),
        None => Ok(Some(first)),
    }
}

/// Whether `part` stands in `whole`, and names the same model there.
fn holds(whole: &[String], part: &[String]) -> bool {
    let is_at = |start: usize| {
        let rest = whole[start..].strip_prefix(part);
        rest.is_some_and(|rest| rest.first().is_none_or(|next| !VARIANTS.contains(&next.as_str())))
    };
    !part.is_empty() && (0..whole.len()).any(is_at)
}
