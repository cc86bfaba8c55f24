package org.wherry.example;

import java.util.Objects;

/** A module with one float input and one float output. Failures are logged, and then thrown. */
public final class Model implements AutoCloseable {
    static {
        System.loadLibrary("model_jni");
    }

    private long handle;

    /** With 0 threads it uses one a core. */
    public Model(String path, int threads) {
        handle = open(Objects.requireNonNull(path), threads);
    }

    public synchronized float[] run(float[] input) {
        if (handle == 0) {
            throw new IllegalStateException("the model is closed");
        }
        return run(handle, Objects.requireNonNull(input));
    }

    @Override
    public synchronized void close() {
        close(handle);
        handle = 0;
    }

    private static native long open(String path, int threads);

    private static native float[] run(long handle, float[] input);

    private static native void close(long handle);
}
