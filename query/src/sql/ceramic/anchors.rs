//! `event_anchors`: each event with the earliest time event that descends from it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, BinaryArray, RecordBatch, StringViewArray, TimestampSecondArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use async_trait::async_trait;
use cullet_fragments::Result;
use cullet_fragments::index::Stretch;
use cullet_fragments::schema::CborType::{Bytes, BytesList, Text, U8, U64};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as Planned;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::latest::CID_BYTES;
use super::{backwards, places};
use crate::indexes::misfit;
use crate::sql::error::external;
use crate::sql::scan::Source;
use crate::sql::table::{Table, projected};

const ZONE: &str = "UTC";
const ANCHOR_BYTES: usize = 2 * CID_BYTES;

/// A time event. Of two with one time the lower CID comes first, so that all nodes agree.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Anchor {
    time: u64,
    event: Box<[u8]>,
    chain: Box<str>,
}

type ByEvent = HashMap<Box<[u8]>, Arc<Anchor>>;
/// For each row of `conclusion_events`.
type Found = Arc<[Option<Arc<Anchor>>]>;

#[derive(Debug)]
pub(super) struct Anchors {
    table: Table,
    schema: SchemaRef,
    /// The columns that are shown as they are, and those that link events.
    shown: Arc<[usize]>,
    linked: [usize; 2],
    times: Table,
    concluded: [usize; 3],
}

impl Anchors {
    pub fn new(table: Table, times: Table) -> Result<Anchors> {
        let (event, order) = (("event_cid", Bytes), ("conclusion_event_order", U64));
        let shown = places(&table, [order, ("stream_cid", Bytes), event, ("event_type", U8)])?;
        let linked = places(&table, [event, ("previous", BytesList)])?;
        let concluded = places(&times, [event, ("before", U64), ("chain_id", Text)])?;
        let added = [
            Field::new(
                "anchored_by",
                DataType::Timestamp(TimeUnit::Second, Some(ZONE.into())),
                true,
            ),
            Field::new("time_event_cid", DataType::Binary, true),
            Field::new("chain_id", DataType::Utf8View, true),
        ];
        let fields =
            shown.map(|place| table.schema().field(place).clone()).into_iter().chain(added);
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Anchors { table, schema, shown: shown.into(), linked, times, concluded })
    }

    /// Every time event, by its CID.
    async fn time_events(&self, session: &dyn Session) -> Planned<ByEvent> {
        let mut all = ByEvent::new();
        backwards::read(&self.times, session, 0, &self.concluded, |batch| {
            let (events, chains) =
                (batch.column(0).as_binary::<i32>(), batch.column(2).as_string_view());
            let times = batch.column(1).as_primitive::<UInt64Type>();
            all.extend(events.iter().zip(times).zip(chains).filter_map(
                |((event, time), chain)| {
                    let anchor = Anchor { time: time?, event: event?.into(), chain: chain?.into() };
                    Some((anchor.event.clone(), Arc::new(anchor)))
                },
            ));
            all.len() * ANCHOR_BYTES
        })
        .await?;
        Ok(all)
    }

    /// Parents come first in the table, so going backwards each event hands its anchor to its parent.
    async fn find(&self, session: &dyn Session) -> Planned<Found> {
        let (own, mut handed, mut found) =
            (self.time_events(session).await?, ByEvent::new(), Vec::new());
        backwards::read(&self.table, session, 0, &self.linked, |batch| {
            let (events, parents) =
                (batch.column(0).as_binary::<i32>(), batch.column(1).as_list::<i32>());
            for row in (0..batch.num_rows()).rev() {
                let inherited = handed.remove(events.value(row));
                let earliest =
                    own.get(events.value(row)).into_iter().chain(&inherited).min().cloned();
                found.push(inherited);
                let Some(earliest) = earliest else { continue };
                for parent in parents.value(row).as_binary::<i32>().iter().flatten() {
                    let so_far = handed.entry(parent.into()).or_insert_with(|| earliest.clone());
                    *so_far = so_far.clone().min(earliest.clone());
                }
            }
            size_of_val(found.as_slice()) + handed.len() * CID_BYTES + own.len() * ANCHOR_BYTES
        })
        .await?;
        Ok(found.into_iter().rev().collect())
    }
}

#[async_trait]
impl TableProvider for Anchors {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Planned<Arc<dyn ExecutionPlan>> {
        let (projection, schema) = projected(self, projection)?;
        let (stretches, _) = self.table.stretches(session, &[]).map_err(external)?;
        let found = self.find(session).await?;
        let source = |stretch: Stretch| {
            Arc::new(Anchored {
                first: stretch.positions().start as usize,
                rows: self.table.rows_of(stretch, &self.shown),
                found: found.clone(),
                schema: self.schema.clone(),
                projection: projection.clone(),
            }) as Arc<dyn Source>
        };
        let sources = stretches.into_iter().map(source).collect();
        Ok(Arc::new(self.table.scan_of(schema, sources, ", with anchors")))
    }
}

#[derive(Debug)]
struct Anchored {
    first: usize,
    rows: Arc<dyn Source>,
    found: Found,
    schema: SchemaRef,
    projection: Arc<[usize]>,
}

impl Source for Anchored {
    fn rows(&self) -> u64 {
        self.rows.rows()
    }

    fn read(&self) -> Result<Vec<RecordBatch>> {
        let mut next = self.first;
        let widened = self.rows.read()?.into_iter().map(|batch| {
            let anchors = self.found[next..][..batch.num_rows()].iter().map(Option::as_deref);
            next += batch.num_rows();
            let times = anchors.clone().map(|anchor| i64::try_from(anchor?.time).ok());
            let events = anchors.clone().map(|anchor| Some(&anchor?.event));
            let chains = anchors.map(|anchor| Some(&*anchor?.chain));
            let added: [ArrayRef; 3] = [
                Arc::new(times.collect::<TimestampSecondArray>().with_timezone(ZONE)),
                Arc::new(events.collect::<BinaryArray>()),
                Arc::new(chains.collect::<StringViewArray>()),
            ];
            let whole =
                RecordBatch::try_new(self.schema.clone(), [batch.columns(), &added].concat());
            whole.and_then(|whole| whole.project(&self.projection)).map_err(misfit)
        });
        widened.collect()
    }
}
