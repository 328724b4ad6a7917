import java.util.Arrays;
import java.util.function.LongUnaryOperator;

/** usage: Shares ROUNDS. Three quarters of the work is under parse, and the rest under emit, through a lambda. */
public class Shares {
    static volatile long sink;

    interface Shape {
        long area(long side);
    }

    static final Shape[] SHAPES = {side -> side * side, side -> side * 3, side -> side + 7};

    static long mix(long sum, int i) {
        return SHAPES[i % 3].area(sum) ^ sum >>> 7; // the call in mix
    }

    /** It keeps the JVM's stubs busy: those of interface calls, copies and allocation. */
    static long work(long sum) {
        byte[] bytes = new byte[512];
        for (int i = 0; i < 20000; i++) {
            sum = mix(sum, i); // the call in work
            if (i % 16 == 0) {
                bytes = Arrays.copyOf(bytes, 512 + i % 64);
            }
        }
        return sum + bytes.length;
    }

    static long parse(long sum) {
        return work(work(work(sum))); // the call in parse
    }

    static long emit(long sum) {
        LongUnaryOperator step = value -> work(value);
        return step.applyAsLong(sum);
    }

    public static void main(String[] arguments) throws InterruptedException {
        for (int round = Integer.parseInt(arguments[0]); round > 0; round--) {
            sink = parse(sink); // the call in main
            sink = emit(sink);
        }
        Thread.sleep(Long.getLong("linger", 0));
    }
}
