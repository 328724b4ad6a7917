import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.charset.StandardCharsets;

/** usage: Tricks TRICK MILLISECONDS. Each trick is hard on an unwinder in some way, for so much CPU time. */
public class Tricks {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static volatile long sink;
    static volatile Runnable turn = () -> {};

    static native void throughC();

    static native void claimVersion(int version);

    static void spin() {
        for (int i = 0; i < 20000; i++) {
            sink += i;
        }
    }

    static void descend(int depth) {
        if (depth == 0) {
            spin();
        } else {
            descend(depth - 1);
        }
    }

    static void nap() throws InterruptedException {
        Thread.sleep(20);
    }

    static void repeat(long milliseconds, Runnable action) {
        long end = THREADS.getCurrentThreadCpuTime() + milliseconds * 1_000_000;
        while (THREADS.getCurrentThreadCpuTime() < end) {
            action.run();
        }
    }

    public static class Guest0 implements Runnable {
        static long step(long sum) {
            return sum * 31 ^ sum >>> 7;
        }

        public void run() {
            long sum = 1;
            for (int i = 0; i < 3000000; i++) {
                sum = step(sum);
            }
            if (sum == 0) {
                throw new IllegalStateException();
            }
        }
    }

    /** Defines Guest0 again under another digit, so that copies differ only in their names. */
    static class Loader extends ClassLoader {
        Runnable guest(int digit) throws Exception {
            try (InputStream in = Tricks.class.getResourceAsStream("Tricks$Guest0.class")) {
                String text = new String(in.readAllBytes(), StandardCharsets.ISO_8859_1);
                byte[] bytes = text.replace("Guest0", "Guest" + digit).getBytes(StandardCharsets.ISO_8859_1);
                return (Runnable) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
            }
        }
    }

    static void host1() throws Exception {
        new Loader().guest(1).run();
    }

    static void host2() throws Exception {
        new Loader().guest(2).run();
    }

    /** Each class is compiled, and then unloaded, which leaves its addresses to the next. */
    static void unload() {
        try {
            host1();
            System.gc();
            host2();
            System.gc();
        } catch (Exception failure) {
            throw new IllegalStateException(failure);
        }
    }

    /** Unloads for a while after each byte of its input, and then says so. */
    static void step(long milliseconds) throws Exception {
        while (System.in.read() >= 0) {
            repeat(milliseconds, Tricks::unload);
            System.out.println("ready");
        }
    }

    static class Base {
        int value() {
            return 1;
        }
    }

    static class Late extends Base {
        int value() {
            return 2;
        }
    }

    static Base base = new Base();

    static void afterwards(long milliseconds) throws Exception {
        base = (Base) Class.forName("Tricks$Late").getDeclaredConstructor().newInstance();
        repeat(milliseconds, Tricks::spin);
    }

    /** Compiled while Base has no subclass, so loading one deoptimizes this frame while it is on the stack. */
    static void trusting() {
        sink += base.value();
        turn.run(); // the call in trusting
        sink += base.value();
    }

    static void deoptimize(long milliseconds) {
        Runnable[] turns = {() -> sink++, () -> sink--, () -> sink += 2};
        for (int i = 0; i < 200000; i++) {
            turn = turns[i % 3];
            trusting();
        }
        turn = () -> {
            try {
                afterwards(milliseconds);
            } catch (Exception failure) {
                throw new IllegalStateException(failure);
            }
        };
        trusting();
    }

    static void resumed() {
        Thread.yield();
        spin();
    }

    static void virtual(long rounds) throws Exception {
        Runnable task = () -> {
            for (int i = 0; i < rounds; i++) {
                descend(3);
            }
            for (int i = 0; i < rounds; i++) {
                resumed();
            }
        };
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
    }

    public static void main(String[] arguments) throws Exception {
        long milliseconds = Long.parseLong(arguments[1]);
        if (arguments[0].equals("jni") || arguments[0].equals("future")) {
            System.loadLibrary("tricks");
        }
        if (arguments[0].equals("future")) {
            claimVersion(99);
        }
        System.out.println("ready");
        switch (arguments[0]) {
            case "jni" -> repeat(milliseconds, Tricks::throughC);
            case "deep" -> repeat(milliseconds, () -> descend(300));
            case "unload" -> {
                // A slow profiler gets to look before the first unloading. Otherwise it could name nothing.
                Thread.sleep(1000);
                repeat(milliseconds, Tricks::unload);
            }
            case "step" -> step(milliseconds);
            case "deoptimize" -> deoptimize(milliseconds);
            case "virtual" -> virtual(milliseconds);
            case "nap" -> {
                for (long slept = 0; slept < milliseconds; slept += 20) {
                    nap();
                }
            }
            default -> repeat(milliseconds, Tricks::spin);
        }
        Thread.sleep(Long.getLong("linger", 0));
    }
}
