/** Spends its time in code that the JIT compiles. */
public class Hot {
    static volatile long sink;

    static long churnNumbers(long sum) {
        for (int i = 0; i < 1000000; i++) {
            sum = sum * 31 + (i ^ sum >>> 7);
        }
        return sum;
    }

    public static void main(String[] arguments) {
        for (int round = 0; round < 400; round++) {
            sink = churnNumbers(sink);
        }
    }
}
