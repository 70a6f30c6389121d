import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.TimeUnit;
import org.apache.flink.api.common.JobExecutionResult;
import org.apache.flink.api.common.JobID;
import org.apache.flink.client.program.rest.RestClusterClient;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.GlobalConfiguration;
import org.apache.flink.core.execution.CheckpointType;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.FileUtils;

/**
 * A standalone Flink cluster on loopback: one JobManager process and two TaskManager processes.
 *
 * <p>System properties say where things are: flink.home, and corepost.home for the folder with
 * corepost-flink.jar, the native libraries and the cluster's logs.
 */
final class Cluster implements AutoCloseable {
    static final Path HOME = Path.of(System.getProperty("corepost.home")).toAbsolutePath();

    /** A folder that lasts as long as the cluster. */
    final Path work = Files.createTempDirectory("corepost-flink");

    final RestClusterClient<String> client;

    /** The JobManager, and then the TaskManagers. */
    final List<Process> processes = new CopyOnWriteArrayList<>();

    private final List<String> jvmOptions;
    private int taskManagers;

    Cluster(String... jvmOptions) throws Exception {
        this.jvmOptions = List.of(jvmOptions);
        Runtime.getRuntime().addShutdownHook(new Thread(this::stop));
        try (ServerSocket rest = freePort();
                ServerSocket rpc = freePort()) {
            String ports = "rest.port: %d%njobmanager.rpc.port: %d%n";
            Files.writeString(
                    work.resolve("config.yaml"),
                    Files.readString(HOME.resolve("config.yaml"))
                            + ports.formatted(rest.getLocalPort(), rpc.getLocalPort()));
        }
        launch("jobmanager", "entrypoint.StandaloneSessionClusterEntrypoint");
        launchTaskManager();
        launchTaskManager();
        client = new RestClusterClient<>(GlobalConfiguration.loadConfiguration(work.toString()), "local");
        await("the cluster to start", this::isReady);
    }

    /** The path of one of the native libraries. */
    static String library(String name) {
        return HOME.resolve("lib" + name + ".so").toString();
    }

    private static ServerSocket freePort() throws IOException {
        return new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"));
    }

    private void launchTaskManager() throws IOException {
        launch("taskmanager-" + ++taskManagers, "taskexecutor.TaskManagerRunner");
    }

    private void launch(String name, String mainClass) throws IOException {
        String flink = System.getProperty("flink.home");
        // setpriv ends the process even if this one is killed outright.
        List<String> command = new ArrayList<>(List.of("setpriv", "--pdeathsig", "KILL"));
        command.addAll(
                List.of(
                        Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                        "-Xmx640m",
                        "-XX:+UseSerialGC",
                        "--add-opens=java.base/java.lang=ALL-UNNAMED",
                        "--add-opens=java.base/java.util=ALL-UNNAMED",
                        "-Djava.io.tmpdir=" + work,
                        "-Djava.library.path=" + HOME,
                        "-Dlog4j2.level=INFO"));
        command.addAll(jvmOptions);
        command.addAll(
                List.of(
                        "-cp",
                        flink + "/lib/*" + File.pathSeparator + HOME.resolve("corepost-flink.jar"),
                        "org.apache.flink.runtime." + mainClass,
                        "--configDir",
                        work.toString()));
        File log = HOME.resolve(name + ".log").toFile();
        processes.add(new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(log).start());
    }

    private boolean isReady() throws Exception {
        if (!processes.stream().allMatch(Process::isAlive)) {
            throw new IOException("a process of the cluster ended; its log is in " + HOME);
        }
        return client.getClusterOverview()
                .handle((overview, error) -> error == null && overview.getNumTaskManagersConnected() == 2)
                .get();
    }

    /** An environment for a job that checkpoints into this cluster's folder. */
    StreamExecutionEnvironment environment(int parallelism, Map<String, String> options) {
        Configuration config = new Configuration();
        config.setString("execution.checkpointing.interval", "2 s");
        config.setString("execution.checkpointing.dir", work.resolve("checkpoints").toUri().toString());
        config.setString("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION");
        config.setString("restart-strategy.type", "none");
        options.forEach(config::setString);
        return new StreamExecutionEnvironment(config).setParallelism(parallelism);
    }

    /** Submits the job, with this program's jar as its code. */
    JobID submit(StreamExecutionEnvironment env) throws Exception {
        JobGraph graph = env.getStreamGraph().getJobGraph();
        var jar = Cluster.class.getProtectionDomain().getCodeSource().getLocation();
        graph.addJar(new org.apache.flink.core.fs.Path(jar.toURI()));
        return client.submitJob(graph).get();
    }

    /** Waits for the job to end, and throws unless it finished. */
    JobExecutionResult join(JobID job) throws Exception {
        return client.requestJobResult(job).get().toJobExecutionResult(getClass().getClassLoader());
    }

    /** Takes a checkpoint. Flink refuses one until every task is running. */
    void checkpoint(JobID job) throws Exception {
        awaitRunning(job);
        client.triggerCheckpoint(job, CheckpointType.CONFIGURED).get();
    }

    /** Ends the job, and returns the path of a checkpoint that it took just before. */
    String checkpointAndCancel(JobID job) throws Exception {
        checkpoint(job);
        client.cancel(job).get();
        client.requestJobResult(job).get();
        try (var files = Files.walk(work.resolve("checkpoints").resolve(job.toString()))) {
            return files.filter(file -> file.endsWith("_metadata")).findAny().orElseThrow().toUri().toString();
        }
    }

    /** Ends the job, and returns the path of its savepoint. */
    String stopWithSavepoint(JobID job) throws Exception {
        awaitRunning(job);
        String path = client.stopWithSavepoint(job, false, work.toUri().toString(), SavepointFormatType.CANONICAL).get();
        join(job);
        return path;
    }

    /** What the TaskManagers have used so far. */
    Duration cpuTime() {
        return processes.stream()
                .skip(1)
                .map(process -> process.info().totalCpuDuration().orElseThrow())
                .reduce(Duration.ZERO, Duration::plus);
    }

    void killTaskManager() throws Exception {
        processes.remove(1).destroyForcibly().waitFor();
    }

    void replaceTaskManager() throws Exception {
        await("the loss to be noticed", () -> client.getClusterOverview().get().getNumTaskManagersConnected() == 1);
        launchTaskManager();
        await("a TaskManager to start", this::isReady);
    }

    private void awaitRunning(JobID job) throws Exception {
        await(
                "every task to run",
                () ->
                        client.getJobDetails(job).get().getJobVertexInfos().stream()
                                .allMatch(it -> it.getTasksPerState().get(ExecutionState.RUNNING) == it.getParallelism()));
    }

    static void await(String what, Callable<Boolean> condition) throws Exception {
        long deadline = System.nanoTime() + TimeUnit.MINUTES.toNanos(3);
        while (!condition.call()) {
            if (System.nanoTime() - deadline > 0) {
                throw new IOException("gave up waiting for " + what + "; the logs are in " + HOME);
            }
            Thread.sleep(100);
        }
    }

    private synchronized void stop() {
        processes.forEach(process -> process.destroyForcibly().onExit().join());
        FileUtils.deleteDirectoryQuietly(work.toFile());
    }

    @Override
    public void close() {
        client.close();
        stop();
    }
}
