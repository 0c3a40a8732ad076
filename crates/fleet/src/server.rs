//! The connection to Temporal.

use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

use muleteer_core::{Fault, FaultKind};
use temporalio_client::errors::ClientConnectError;
use temporalio_client::grpc::WorkflowService as _;
use temporalio_client::tonic::{IntoRequest as _, Status};
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions};
use temporalio_common::envconfig::{LoadClientConfigProfileOptions, load_client_config_profile};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

type Cause = Box<dyn Error + Send + Sync>;

/// A task queue on a Temporal server.
#[derive(Clone)]
pub struct Server {
    /// `HOST:PORT`.
    pub address: String,
    pub queue: String,
    /// The `TEMPORAL_*` variables, which give the namespace, TLS and the API key.
    pub variables: HashMap<String, String>,
}

impl Server {
    /// Fails unless the server answers and has the namespace.
    pub async fn check(&self) -> Result<(), Fault> {
        self.connect().await.map(drop)
    }

    pub(crate) async fn connect(&self) -> Result<Client, Fault> {
        let (options, namespace) = self.options().map_err(|error| {
            Fault::new(FaultKind::Fleet, format!("cannot use Temporal at {}: {error}", self.address))
                .hint("write the address as HOST:PORT, and check the TEMPORAL_* variables and temporal.toml")
        })?;
        let connect = async {
            let connection = Connection::connect(options).await.map_err(|error| match error {
                // This variant would be displayed as a dump of its fields.
                ClientConnectError::SystemInfoCallError(status) => Cause::from(status),
                error => Cause::from(error),
            })?;
            let mut client = Client::new(connection, ClientOptions::new(&namespace).build())?;
            let request = DescribeNamespaceRequest { namespace, ..Default::default() };
            client.describe_namespace(request.into_request()).await?;
            Ok::<_, Cause>(client)
        };
        match tokio::time::timeout(CONNECT_TIMEOUT, connect).await {
            Ok(connected) => connected.map_err(|error| self.unreachable(&root_cause(&*error))),
            Err(_) => Err(self.unreachable("it does not answer")),
        }
    }

    fn options(&self) -> Result<(ConnectionOptions, String), Box<dyn Error>> {
        let mut profile = load_client_config_profile(
            LoadClientConfigProfileOptions::default(),
            Some(&self.variables),
        )?;
        profile.address = Some(self.address.clone());
        let namespace = profile.namespace.clone().unwrap_or_else(|| "default".to_owned());
        let mut options = ConnectionOptions::try_from(profile)?;
        options.identity = identity();
        Ok((options, namespace))
    }

    pub(crate) fn unreachable(&self, why: &str) -> Fault {
        Fault::new(FaultKind::Fleet, format!("cannot reach Temporal at {}: {why}", self.address))
            .hint("start the server, or correct `--fleet` and the TEMPORAL_* variables")
    }
}

/// This process, as Temporal's own tools would name it.
pub(crate) fn identity() -> String {
    format!("{}@{}", std::process::id(), gethostname::gethostname().to_string_lossy())
}

/// The innermost error, since those around it say only that a call failed.
pub(crate) fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.downcast_ref::<Status>().map_or_else(|| error.to_string(), |it| it.message().to_owned())
}
