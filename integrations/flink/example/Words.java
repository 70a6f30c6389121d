import java.io.BufferedInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.util.Arrays;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.file.src.reader.SimpleStreamFormat;
import org.apache.flink.core.fs.FSDataInputStream;

/**
 * Reads a file's words: runs of ASCII letters (lower-cased), digits and bytes from 0x80 up. Each
 * byte becomes one char, as in ISO 8859-1, so that text in any encoding comes out as it went in.
 */
final class Words extends SimpleStreamFormat<String> {
    private static final long serialVersionUID = 1;
    private static final byte[] BYTE_ORDER_MARK = {(byte) 0xEF, (byte) 0xBB, (byte) 0xBF};

    @Override
    public Reader<String> createReader(Configuration config, FSDataInputStream file) throws IOException {
        InputStream in = new BufferedInputStream(file, 1 << 16);
        in.mark(BYTE_ORDER_MARK.length);
        if (!Arrays.equals(in.readNBytes(BYTE_ORDER_MARK.length), BYTE_ORDER_MARK)) {
            in.reset();
        }
        return new Reader<>() {
            private final StringBuilder word = new StringBuilder();

            @Override
            public String read() throws IOException {
                word.setLength(0);
                for (int next; (next = in.read()) >= 0; ) {
                    if (next >= 0x80 || Character.isLetterOrDigit(next)) {
                        word.append((char) (next >= 0x80 ? next : Character.toLowerCase(next)));
                    } else if (!word.isEmpty()) {
                        break;
                    }
                }
                return word.isEmpty() ? null : word.toString();
            }

            @Override
            public void close() throws IOException {
                in.close();
            }
        };
    }

    @Override
    public TypeInformation<String> getProducedType() {
        return Types.STRING;
    }
}
