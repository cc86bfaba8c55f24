package org.wherry;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.stream.Collectors;

/**
 * All that crosses to the JNI library, in the JDK's own types, so that a shrinker must keep only
 * this class. Text crosses as UTF-8, since JNI's own encoding of strings differs from it in every
 * character beyond U+FFFF.
 */
final class Native {
    static final int INPUTS = 0;
    static final int OUTPUTS = 1;
    static final int STATES = 2;

    static {
        System.loadLibrary("wherry_jni");
    }

    private Native() {}

    static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    /** With a zero byte at its end. Null stays null. */
    static byte[] cString(Object value) {
        if (value == null) {
            return null;
        }
        String text = value.toString();
        if (text.indexOf('\0') >= 0) {
            throw new IllegalArgumentException(
                    "'" + text.replace("\0", "\\0") + "' cannot have a zero character in it");
        }
        return bytes(text + '\0');
    }

    static String text(byte[] bytes) {
        return new String(bytes, StandardCharsets.UTF_8);
    }

    /** For what the runtime takes as unsigned. */
    static int count(String name, int value) {
        if (value < 0) {
            throw new IllegalArgumentException(name + " cannot be " + value);
        }
        return value;
    }

    static WherryException unknownName(String role, String name, List<String> names) {
        String hint = names.stream().collect(Collectors.joining("', '", "use one of '", "'"));
        return new WherryException(WherryException.Status.ARGUMENT,
                "there is no " + role + " called '" + name + "'", names.isEmpty() ? "" : hint);
    }

    // The library calls these.

    private static Throwable failure(int status, byte[] message, byte[] hint) {
        return new WherryException(WherryException.Status.of(status), text(message), text(hint));
    }

    private static void addTensorInfo(
            List<TensorInfo> all, int index, byte[] name, int type, long[] shape, byte[] shapeText) {
        all.add(new TensorInfo(index, text(name), DataType.of(type), shape, text(shapeText)));
    }

    private static void addMessage(List<Chat.Message> all, byte[] role, byte[] content) {
        all.add(new Chat.Message(text(role), text(content)));
    }

    // Modules.

    static native long loadPath(byte[] path, boolean map);

    static native long loadDescriptor(int descriptor, long offset, long size, byte[] name, boolean map);

    static native long loadBytes(byte[] bytes, byte[] name);

    static native void releaseModule(long module);

    static native boolean isMapped(long module);

    static native byte[] moduleTarget(long module);

    static native int methodCount(long module);

    static native byte[] methodName(long module, int method);

    static native void describeTensors(long module, int method, int role, List<TensorInfo> all);

    // Instances.

    /** An instance or, with a context that is not negative, a chat. */
    static native long create(long module, int threads, int gpu, boolean gpuIfFaster,
            byte[] gpuLibrary, byte[] cacheFolder, byte[] dspFolder, int context);

    static native void destroyInstance(long instance);

    static native byte[] instanceTarget(long instance);

    /** Sets an input, binds an output or restores a state. The buffer may be null. */
    static native void give(
            long instance, int method, int role, int index, int type, long[] shape, ByteBuffer data);

    static native void run(long instance, int method);

    static native void cancelRun(long instance);

    /** Of an output or a state. */
    static native long[] shapeOf(long instance, int method, int role, int index, int rank);

    static native void copyOut(long instance, int method, int role, int index, ByteBuffer to);

    static native void reset(long instance);

    /** A negative state stands for all. */
    static native void rewind(long instance, int state, int length);

    // Text.

    static native long tokenizerOf(long module);

    static native int[] encode(long tokenizer, byte[] text, int flags);

    static native byte[] decode(long tokenizer, int[] tokens, int flags);

    static native void destroyChat(long chat);

    static native void add(long chat, byte[] role, byte[] content);

    static native void listMessages(long chat, List<Chat.Message> all);

    static native void erase(long chat, int first, int count);

    /**
     * Continues `tokens` unless they are null, and otherwise sends `text`. `strings` are the stop
     * strings and then each variable's name and text, and `variables` each one's type and number.
     */
    static native void start(long chat, byte[] text, int[] tokens, int maxTokens, float temperature,
            int topK, float topP, float minP, float repetitionPenalty, long seed, byte[] strings,
            int stopCount, int[] variables);

    static native byte[] next(long chat);

    static native void cancelReply(long chat);

    static native int replyFinish(long chat);

    static native int[] replyTokens(long chat, boolean ofPrompt);
}
