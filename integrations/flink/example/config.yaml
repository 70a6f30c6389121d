# The example's cluster: small, and on loopback only. Cluster.java adds two free ports.
jobmanager.rpc.address: 127.0.0.1
jobmanager.bind-host: 127.0.0.1
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1

taskmanager.numberOfTaskSlots: 2
taskmanager.load-balance.mode: SLOTS

# Flink's start scripts would work these out. The PyPI package comes without them.
taskmanager.cpu.cores: 1
taskmanager.memory.framework.heap.size: 128m
taskmanager.memory.framework.off-heap.size: 64m
taskmanager.memory.task.heap.size: 512m
taskmanager.memory.task.off-heap.size: 16m
taskmanager.memory.network.min: 32m
taskmanager.memory.network.max: 32m
taskmanager.network.sort-shuffle.min-buffers: 64
taskmanager.memory.managed.size: 64m
taskmanager.memory.jvm-metaspace.size: 128m
taskmanager.memory.jvm-overhead.min: 64m
taskmanager.memory.jvm-overhead.max: 64m

# Notice a lost TaskManager, and a JobManager that has come up, within seconds.
heartbeat.interval: 1s
cluster.registration.error-delay: 500ms
rest.retry.delay: 500ms
# Report the tasks' states and metrics as they are now.
web.refresh-interval: 100ms
metrics.fetcher.update-interval: 100ms
