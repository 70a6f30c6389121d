package corepost.flink;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;

/**
 * One part of a snapshot within a longer stream, written before its size is known. Each chunk is a
 * size and that many bytes. The size is negated in all chunks but the last.
 */
final class Chunks {
    private Chunks() {}

    /** Closing it ends the part, and leaves the stream open. */
    static final class Writer extends OutputStream {
        private final DataOutputStream out;

        Writer(OutputStream out) {
            this.out = new DataOutputStream(out);
        }

        @Override
        public void write(byte[] bytes, int offset, int size) throws IOException {
            if (size > 0) {
                out.writeInt(-size);
                out.write(bytes, offset, size);
            }
        }

        @Override
        public void write(int single) throws IOException {
            write(new byte[] {(byte) single});
        }

        @Override
        public void close() throws IOException {
            out.writeInt(0);
        }
    }

    static final class Reader extends InputStream {
        private final DataInputStream in;
        private int left;
        private boolean last;

        Reader(InputStream in) {
            this.in = new DataInputStream(in);
        }

        boolean hasMore() throws IOException {
            if (left == 0 && !last) {
                int size = in.readInt();
                left = Math.absExact(size);
                last = size >= 0;
            }
            return left > 0;
        }

        @Override
        public int read(byte[] bytes, int offset, int room) throws IOException {
            if (!hasMore()) {
                return -1;
            }
            int size = Math.min(left, room);
            in.readFully(bytes, offset, size);
            left -= size;
            return size;
        }

        @Override
        public int read() throws IOException {
            byte[] single = new byte[1];
            return read(single) < 0 ? -1 : single[0] & 0xFF;
        }
    }
}
