import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** One job, with the same source and plan in native code and in Java. */
interface Race {
    int PARALLELISM = 2;

    /** Adds the job to {@code env}. Its lines begin with a number and a tab. */
    DataStream<String> job(StreamExecutionEnvironment env, boolean natively);

    /** How many words or events a run with these lines has read. */
    long items(String lines);
}
