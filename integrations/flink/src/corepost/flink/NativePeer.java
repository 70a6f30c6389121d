package corepost.flink;

import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.flink.util.FlinkException;

/** An object with a native half. java.c calls these methods. */
abstract class NativePeer {
    static {
        System.loadLibrary("corepost_flink");
    }

    /** Flink cancels a thread that does not return by interrupting it. */
    private void onWait() throws InterruptedException {
        if (Thread.interrupted()) {
            throw new InterruptedException("interrupted while waiting for the corepost chain");
        }
    }

    private void onFailure(int status, byte[] message) throws FlinkException {
        throw new FlinkException("corepost status " + status + ", " + new String(message, UTF_8));
    }
}
