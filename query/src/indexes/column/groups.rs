//! Aggregates by a text that comes as dictionary codes, hashing each text once per dictionary.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, RecordBatch, UInt64Array, new_null_array};
use arrow_schema::{DataType, Schema};
use datafusion::arrow::compute::take;
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::aggregates::{AggregateExec, evaluate_many};

const UNMET: usize = usize::MAX;

/// Numbers groups in the order in which rows show them. A dictionary may hold texts that no row of
/// the answer has, and those must not become groups.
struct Numbering {
    texts: Box<dyn GroupValues>,
    group_of_text: Vec<usize>,
    text_of_group: Vec<u64>,
    dictionary: Option<ArrayRef>,
    /// For each code of the dictionary, and last for null.
    text_of_code: Vec<usize>,
    group_of_code: Vec<usize>,
}

impl Numbering {
    fn learn(&mut self, dictionary: &ArrayRef) -> Result<()> {
        let mut null = Vec::new();
        self.texts.intern(&[new_null_array(&DataType::Utf8View, 1)], &mut null)?;
        self.texts.intern(std::slice::from_ref(dictionary), &mut self.text_of_code)?;
        self.text_of_code.extend(null);
        self.group_of_text.resize(self.texts.len(), UNMET);
        self.group_of_code.clear();
        self.group_of_code.extend(self.text_of_code.iter().map(|text| self.group_of_text[*text]));
        self.dictionary = Some(dictionary.clone());
        Ok(())
    }

    fn group(&mut self, code: usize) -> usize {
        let text = self.text_of_code[code];
        if self.group_of_text[text] == UNMET {
            self.group_of_text[text] = self.text_of_group.len();
            self.text_of_group.push(text as u64);
        }
        self.group_of_code[code] = self.group_of_text[text];
        self.group_of_code[code]
    }

    fn number(&mut self, keys: &dyn Array, groups: &mut Vec<usize>) -> Result<()> {
        let keys = keys.as_dictionary::<Int32Type>();
        if !self.dictionary.as_ref().is_some_and(|it| it.to_data().ptr_eq(&keys.values().to_data()))
        {
            self.learn(keys.values())?;
        }
        let (codes, null) = (keys.keys(), keys.values().len());
        groups.clear();
        if codes.null_count() == 0 {
            let (known, mut highest) = (&self.group_of_code[..], 0);
            groups.extend(codes.values().iter().map(|code| {
                highest |= known[*code as usize];
                known[*code as usize]
            }));
            if highest != UNMET {
                return Ok(());
            }
            groups.clear();
        }
        groups.extend(codes.iter().map(|code| self.group(code.map_or(null, |it| it as usize))));
        Ok(())
    }
}

/// The state of a partial aggregation.
pub(super) struct Groups {
    numbering: Numbering,
    key: Arc<dyn PhysicalExpr>,
    arguments: Vec<Vec<Arc<dyn PhysicalExpr>>>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    group_of_row: Vec<usize>,
}

impl Groups {
    /// `plan` has one key, and functions with no filter or order of their own.
    pub fn new(plan: &AggregateExec) -> Result<Groups> {
        let key = arrow_schema::Field::new("key", DataType::Utf8View, true);
        let numbering = Numbering {
            texts: new_group_values(Schema::new(vec![key]).into(), &GroupOrdering::None)?,
            group_of_text: Vec::new(),
            text_of_group: Vec::new(),
            dictionary: None,
            text_of_code: Vec::new(),
            group_of_code: Vec::new(),
        };
        let functions = plan.aggr_expr().iter();
        Ok(Groups {
            numbering,
            key: plan.group_expr().expr()[0].0.clone(),
            arguments: functions.clone().map(|function| function.expressions()).collect(),
            accumulators: functions
                .map(|it| it.create_groups_accumulator())
                .collect::<Result<_>>()?,
            group_of_row: Vec::new(),
        })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let keys = self.key.evaluate(batch)?.into_array(batch.num_rows())?;
        self.numbering.number(&keys, &mut self.group_of_row)?;
        let count = self.numbering.text_of_group.len();
        let arguments = evaluate_many(&self.arguments, batch)?;
        self.accumulators.iter_mut().zip(arguments).try_for_each(|(accumulator, arguments)| {
            accumulator.update_batch(&arguments, &self.group_of_row, None, count)
        })
    }

    /// About how many bytes it takes.
    pub fn size(&self) -> usize {
        let texts = &self.numbering.texts;
        let accumulated: usize = self.accumulators.iter().map(|it| it.size()).sum();
        texts.size() + texts.len() * 4 * size_of::<usize>() + accumulated
    }

    /// The keys, and then each function's state, if there are any groups.
    pub fn finish(mut self) -> Result<Option<Vec<ArrayRef>>> {
        if self.numbering.text_of_group.is_empty() {
            return Ok(None);
        }
        let order = UInt64Array::from(self.numbering.text_of_group);
        let mut columns = Vec::new();
        for texts in self.numbering.texts.emit(EmitTo::All)? {
            columns.push(take(&texts, &order, None)?);
        }
        for accumulator in &mut self.accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(Some(columns))
    }
}
