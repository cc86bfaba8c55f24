import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static org.wherry.WherryException.Status.*;

import java.io.File;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.wherry.*;
import org.wherry.Module;

public class Running extends Cases {
    static final String X = "x\uD83D\uDE00";

    static Instance open(String name) {
        // An instance outlives its module's handle.
        try (Module module = load(name)) {
            Options options = new Options();
            options.threads = 2;
            return new Instance(module, options);
        }
    }

    public static void aModuleDescribesItself() {
        try (Module module = load("sum")) {
            same(module.getInputs().toString(), "[" + X + ": float32 [n, 2], k: float32 []]");
            same(module.getOutputs().get(0).getShape(), new long[] {-1, 2});
            same(module.getMethods().get(0).getName(), "main");
            same(module.getTarget().startsWith("x86-64"), true);
        }
    }

    public static void sizesChangeFromRunToRun() {
        try (Instance model = open("sum")) {
            model.setInput("k", new float[] {10});
            model.setInput(X, new float[] {1, -20, 3, 4});
            model.run();
            Tensor first = model.getOutput("y");
            same(model.getOutput("where").toLongArray(), new long[] {0, 1, 1, 0, 0, 1});
            same(model.getOutput("where").getShape(), new long[] {2, 3});
            for (float[] x : new float[][] {{}, {5, 6}, {7, 8}}) {
                model.setInput(X, x);
                model.run();
                float[] due = x.length == 0 ? x : new float[] {x[0] + 10, x[1] + 10};
                same(model.getOutput("y").toFloatArray(), due);
            }
            model.close();
            same(first.toFloatArray(), new float[] {11, 0, 13, 14});
        }
    }

    /** A round trip to any GPU takes longer than two products do on the CPU. */
    public static void theFasterOfGpuAndCpuIsKept() {
        for (boolean timed : new boolean[] {false, true}) {
            Options options = new Options();
            options.gpuIfFaster = timed;
            options.cacheFolder = new File("kernels");
            try (Module module = load("either"); Instance model = new Instance(module, options)) {
                model.setInput("total", new float[] {1, 2});
                model.setInput("scale", new float[] {10});
                model.run();
                same(model.getOutput("seen").toFloatArray(), new float[] {10, 20});
                same(model.getTarget().contains("gpu="), !timed);
            }
        }
    }

    public static void everyTypeCrosses() {
        Map<String, Tensor> inputs = Map.ofEntries(
                Map.entry("float16", Tensor.allocate(DataType.FLOAT16, 2).put(new float[] {1.5f, -2})),
                Map.entry("bfloat16", Tensor.allocate(DataType.BFLOAT16, 2).put(new float[] {1.5f, -2})),
                Map.entry("float", Tensor.of(new float[] {1.5f, -2}, 2)),
                Map.entry("double", Tensor.of(new double[] {1.5, -2}, 2)),
                Map.entry("int8", Tensor.allocate(DataType.INT8, 2).put(new byte[] {1, -2})),
                Map.entry("int16", Tensor.of(new short[] {1, -2}, 2)),
                Map.entry("int32", Tensor.of(new int[] {1, -2}, 2)),
                Map.entry("int64", Tensor.of(new long[] {1, -2}, 2)),
                Map.entry("uint8", Tensor.of(new byte[] {1, -2}, 2)),
                Map.entry("uint16", Tensor.allocate(DataType.UINT16, 2).put(new short[] {1, -2})),
                Map.entry("uint32", Tensor.allocate(DataType.UINT32, 2).put(new int[] {1, -2})),
                Map.entry("uint64", Tensor.allocate(DataType.UINT64, 2).put(new long[] {1, -2})),
                Map.entry("bool", Tensor.of(new boolean[] {true, false}, 2)));
        try (Instance model = open("types")) {
            inputs.forEach((name, given) -> model.setInput("in_" + name, given));
            Map<String, Tensor> outputs = model.run(Map.of());
            inputs.forEach((name, given) -> {
                same(outputs.get("same_" + name).getType(), given.getType());
                same(outputs.get("same_" + name).getBuffer(), given.getBuffer());
            });
            same(outputs.get("all").toDoubleArray(), new double[] {1.5, -2, 1.5, -2, 1.5, -2, 1.5, -2,
                1, -2, 1, -2, 1, -2, 1, -2, 1, 254, 1, 65534, 1, 4294967294.0, 1, 0x1p64, 1, 0});
            same(outputs.get("same_int8").toByteArray(), new byte[] {1, -2});
            same(outputs.get("same_int16").toShortArray(), new short[] {1, -2});
            same(outputs.get("same_int32").toIntArray(), new int[] {1, -2});
            same(outputs.get("same_bool").toBooleanArray(), new boolean[] {true, false});
        }
    }

    static Tensor fromFile(String name, DataType type) throws Exception {
        byte[] bytes = read(name);
        Tensor tensor = Tensor.allocate(type, bytes.length / type.getBytes());
        tensor.getBuffer().put(bytes);
        return tensor;
    }

    public static void halvesRoundAsNumPysDo() throws Exception {
        float[] floats = fromFile("floats.bin", DataType.FLOAT32).toFloatArray();
        for (DataType type : List.of(DataType.FLOAT16, DataType.BFLOAT16)) {
            Tensor due = fromFile(type + ".bin", type);
            same(Tensor.allocate(type, floats.length).put(floats).getBuffer(), due.getBuffer());
            same(due.toFloatArray(), fromFile(type + ".wide", DataType.FLOAT32).toFloatArray());
        }
    }

    public static void tensorsAreSharedAndKeptAlive() {
        try (Instance model = open("counter")) {
            ByteBuffer buffer = ByteBuffer.allocateDirect(16).order(LITTLE_ENDIAN).position(8);
            Tensor x = Tensor.wrap(buffer, DataType.FLOAT32, 2);
            Tensor y = Tensor.allocate(DataType.FLOAT32, 2);
            model.setInput("x", x);
            model.bindOutput("y", y);
            x.put(new float[] {1, 2});
            model.run();
            same(y.toFloatArray(), new float[] {-1, -2});
            model.bindOutput("y", null);
            model.setInput("x", Tensor.of(new float[] {3, 4}, 2));
            for (int round = 0; round < 3; round++) {
                System.gc();
                Tensor.of(new float[] {99, 99}, 2);
            }
            model.run();
            same(model.getOutput("y").toFloatArray(), new float[] {-4, -6});
            same(y.toFloatArray(), new float[] {-1, -2});
        }
    }

    public static void methodsShareTheirState() {
        try (Instance model = open("counter")) {
            same(model.getSignature().toString(), "add[x: float32 [2]] -> [y: float32 [2]]");
            Method peek = model.getMethod("peek");
            model.setInput("x", new float[] {1, 2});
            peek.setInput("scale", new float[] {10});
            model.run();
            Tensor saved = model.saveState("total");
            model.run();
            peek.run();
            same(peek.getOutput("seen").toFloatArray(), new float[] {20, 40});
            model.restoreState("total", saved);
            peek.run();
            same(peek.getOutput("seen").toFloatArray(), new float[] {10, 20});
            model.reset();
            same(model.saveState("total").toFloatArray(), new float[] {0, 0});
            fails(ARGUMENT, "'add', 'peek'", () -> model.getMethod("poke"));
            fails(SHAPE, "[2]", () -> model.restoreState("total", Tensor.of(new float[3], 3)));
        }
    }

    public static void aGrowingStateIsRewound() {
        try (Instance model = open("history")) {
            for (int value = 1; value <= 3; value++) {
                model.setInput("x", new float[] {value});
                model.run();
            }
            model.rewind(2);
            same(model.saveState("past").toFloatArray(), new float[] {1, 2});
            model.rewind("past", 0);
            same(model.saveState("past").getCount(), 0);
            fails(IllegalArgumentException.class, "-1", () -> model.rewind(-1));
        }
    }

    public static void mistakesAreExplained() {
        try (Instance model = open("sum")) {
            var wrong = IllegalArgumentException.class;
            fails(ARGUMENT, X, model::run);
            fails(IllegalStateException.class, "no value", () -> model.getOutput("y"));
            fails(ARGUMENT, "use one of '" + X, () -> model.setInput("z", new float[2]));
            fails(SHAPE, "3 elements", () -> model.setInput(X, new float[3]));
            fails(SHAPE, "not [2, 3]", () -> model.setInput(X, Tensor.of(new float[6], 2, 3)));
            fails(SHAPE, "no valid shape", () -> model.setInput(X, Tensor.of(new float[0], new long[99])));
            fails(ARGUMENT, "not int32", () -> model.setInput(X, Tensor.of(new int[2], 1, 2)));
            fails(wrong, "int[] is for", () -> model.setInput(X, new int[2]));
            fails(wrong, "the array has 3", () -> Tensor.of(new float[3], 2, 2));
            fails(wrong, "negative", () -> Tensor.allocate(DataType.INT8, -1));
            fails(wrong, "2 GiB", () -> Tensor.allocate(DataType.INT8, 1L << 32, 1L << 32));
            fails(wrong, "direct", () -> Tensor.wrap(ByteBuffer.allocate(4), DataType.INT32));
            ByteBuffer nine = ByteBuffer.allocateDirect(9);
            fails(wrong, "9 remaining", () -> Tensor.wrap(nine, DataType.FLOAT32, 1, 2));
            fails(wrong, "big-endian", () -> Tensor.wrap(nine.position(1), DataType.FLOAT32, 1, 2));
            Tensor odd = Tensor.wrap(nine.order(LITTLE_ENDIAN), DataType.FLOAT32, 1, 2);
            fails(ARGUMENT, "not aligned", () -> model.setInput(X, odd));
            ByteBuffer readOnly = nine.asReadOnlyBuffer().order(LITTLE_ENDIAN);
            Tensor fixed = Tensor.wrap(readOnly, DataType.FLOAT32, 1, 2);
            fails(wrong, "read-only", () -> model.bindOutput("y", fixed));
            fails(NullPointerException.class, "", () -> model.setInput(X, (Tensor) null));

            model.setInput(X, new float[4]);
            model.setInput("k", new float[1]);
            model.bindOutput("y", Tensor.allocate(DataType.FLOAT32, 1, 2));
            fails(SHAPE, "'y'", model::run);
            fails(FILE, "no such file", () -> load("absent"));
            fails(wrong, "zero character", () -> Module.load(new File("sum.so\0.txt")));
            fails(FORMAT, "", () -> Module.load(new byte[0]));
            fails(INCOMPATIBLE, "android-armv7", () -> load("foreign"));
        }
    }

    public static void nothingIsUsedAfterItIsClosed() {
        Module module = load("counter");
        Instance model = new Instance(module);
        Method peek = model.getMethod("peek");
        for (int round = 0; round < 2; round++) {
            module.close();
            model.close();
        }
        model.cancel();
        for (Action use : List.<Action>of(() -> new Instance(module), () -> new Chat(module),
                module::getTokenizer, model::run, peek::run, model::reset, model::getTarget,
                () -> model.rewind(0), () -> model.saveState("total"), () -> model.getOutput("y"),
                () -> model.setInput("x", new float[2]), () -> model.bindOutput("y", null))) {
            fails(IllegalStateException.class, "is closed", use);
        }
    }

    public static void aCancelledRunLeavesTheState() {
        try (Instance model = open("counter")) {
            model.setInput("x", new float[] {1, 2});
            model.cancel();
            fails(CANCELLED, "", model::run);
            model.run();
            same(model.saveState("total").toFloatArray(), new float[] {1, 2});
        }
    }

    public static void threadsTakeTurnsUntilOneCloses() throws Exception {
        var pool = Executors.newFixedThreadPool(4);
        try (Instance model = open("sum")) {
            List<Future<?>> users = new ArrayList<>();
            for (int user = 1; user <= 4; user++) {
                int k = user;
                users.add(pool.submit(() -> fails(IllegalStateException.class, "is closed", () -> {
                    for (int round = 0; k != 4 || round < 200; round++) {
                        Tensor y = model.run(Map.of(X, Tensor.allocate(DataType.FLOAT32, k, 2),
                                "k", Tensor.of(new float[] {k}))).get("y");
                        same(y.toFloatArray()[2 * k - 1], (float) k);
                    }
                    model.close();
                    model.run();
                })));
            }
            for (Future<?> user : users) {
                user.get();
            }
        } finally {
            pool.shutdown();
        }
    }
}
