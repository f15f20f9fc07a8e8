package main

import (
	"time"

	"go.temporal.io/sdk/worker"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/temporal"
)

const clusterName = "dispatch"

// settings are the parts of Temporal's dynamic configuration that differ from its defaults.
var settings = dynamicconfig.StaticClient{
	dynamicconfig.EnableServerVersionCheck.Key(): false,

	// These cut the delay between one step of a workflow and the next. With a single partition for each task queue,
	// no task waits in one partition while the worker polls another.
	dynamicconfig.EnableEagerWorkflowStart.Key():            true,
	dynamicconfig.TransferProcessorMaxPollRPS.Key():         1000,
	dynamicconfig.MatchingNumTaskqueueReadPartitions.Key():  1,
	dynamicconfig.MatchingNumTaskqueueWritePartitions.Key(): 1,

	// The defaults start 2,240 workers, which are meant for a cluster. Here all would wait for the one database,
	// and each has a stack that takes memory. Nothing is ever replicated.
	dynamicconfig.TransferProcessorSchedulerWorkerCount.Key():               64,
	dynamicconfig.TimerProcessorSchedulerWorkerCount.Key():                  32,
	dynamicconfig.MemoryTimerProcessorSchedulerWorkerCount.Key():            8,
	dynamicconfig.VisibilityProcessorSchedulerWorkerCount.Key():             16,
	dynamicconfig.ReplicationProcessorSchedulerWorkerCount.Key():            1,
	dynamicconfig.ReplicationLowPriorityProcessorSchedulerWorkerCount.Key(): 1,

	// An activity hears of its cancellation without waiting for a heartbeat.
	dynamicconfig.EnableCancelActivityWorkerCommand.Key(): true,
	dynamicconfig.WorkerCommandsEnabled.Key():             true,

	// A workflow task that was given to a worker just before that crashed is given out again after this long.
	dynamicconfig.DefaultWorkflowTaskTimeout.Key(): 5 * time.Second,

	// The default of 10 requests a second is less than one page of the UI makes.
	dynamicconfig.FrontendMaxNamespaceVisibilityRPSPerInstance.Key(): 200,
}

// startServer runs all of Temporal's services in this process. They find each other by a
// static list, so there are no membership ports, and no members left over from a crash.
func startServer(frontendPort int, key apiKey) error {
	// Temporal's own workers would otherwise hash this whole program, which is half the time of a start.
	worker.SetBinaryChecksum(clusterName)
	cfg, err := serverConfig(frontendPort)
	if err != nil {
		return err
	}
	var names []string
	hosts := map[primitives.ServiceName]static.Hosts{}
	for name, service := range cfg.Services {
		names = append(names, name)
		hosts[primitives.ServiceName(name)] = static.SingleLocalHost(address(service.RPC.GRPCPort))
	}
	server, err := temporal.NewServer(
		temporal.WithConfig(cfg),
		temporal.ForServices(names),
		temporal.WithStaticHosts(hosts),
		temporal.WithDynamicConfigClient(settings),
		temporal.WithLogger(log.NewZapLogger(log.BuildZapLogger(log.Config{Level: "warn"}))),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithAuthorizer(adminsOnly{}),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return key }),
	)
	if err != nil {
		return err
	}
	return server.Start()
}

func serverConfig(frontendPort int) (*config.Config, error) {
	internode, err := internodeTLS()
	if err != nil {
		return nil, err
	}
	services, err := serviceConfigs(frontendPort)
	if err != nil {
		return nil, err
	}
	return &config.Config{
		Global:   config.Global{Membership: config.Membership{BroadcastAddress: loopback}, TLS: config.RootTLS{Internode: internode}},
		Services: services,
		Persistence: config.Persistence{
			DefaultStore:     "sqlite",
			VisibilityStore:  "sqlite",
			NumHistoryShards: 1,
			DataStores:       map[string]config.DataStore{"sqlite": {SQL: databaseConfig()}},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10,
			MasterClusterName:        clusterName,
			CurrentClusterName:       clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: address(frontendPort)},
			},
		},
	}, nil
}

// serviceConfigs gives each of Temporal's services a port of its own on loopback.
func serviceConfigs(frontendPort int) (map[string]config.Service, error) {
	on := func(port int) config.Service {
		return config.Service{RPC: config.RPC{BindOnIP: loopback, GRPCPort: port}}
	}
	services := map[string]config.Service{string(primitives.FrontendService): on(frontendPort)}
	taken := []int{frontendPort}
	for _, name := range []primitives.ServiceName{
		primitives.InternalFrontendService, primitives.HistoryService, primitives.MatchingService, primitives.WorkerService,
	} {
		port, err := freePort(taken)
		if err != nil {
			return nil, err
		}
		services[string(name)] = on(port)
		taken = append(taken, port)
	}
	return services, nil
}
