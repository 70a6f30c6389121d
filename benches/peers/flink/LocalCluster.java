import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;

/** A cluster inside this process that listens on loopback only. */
final class LocalCluster {
    private static final String LOOPBACK = "127.0.0.1";

    static MiniCluster start() throws Exception {
        Configuration config = new Configuration();
        for (String key :
                new String[] {
                    "rest.address", "rest.bind-address", "jobmanager.rpc.address",
                    "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host"
                }) {
            config.setString(key, LOOPBACK);
        }
        MiniCluster started =
                new MiniCluster(
                        new MiniClusterConfiguration.Builder()
                                .setConfiguration(config)
                                .setCommonBindAddress(LOOPBACK)
                                .withRandomPorts()
                                .setNumTaskManagers(1)
                                .setNumSlotsPerTaskManager(2)
                                .build());
        started.start();
        return started;
    }
}
