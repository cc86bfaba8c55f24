// Has the first Vulkan device compile each SPIR-V file that is named, and runs none. That works on
// Mesa's null AMD device, where RADV_DEBUG=shaderstats also prints registers and spills.
#include <stdio.h>
#include <vulkan/vulkan.h>

enum { kBuffers = 8, kBindings = 11, kNoDevice = 77 };

static VkPipelineLayout createLayout(VkDevice device) {
  VkDescriptorSetLayoutBinding bindings[kBindings];
  for (uint32_t at = 0; at < kBindings; ++at)
    bindings[at] = (VkDescriptorSetLayoutBinding){
        at,
        at < kBuffers ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER : VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER,
        1, VK_SHADER_STAGE_COMPUTE_BIT};
  VkDescriptorSetLayoutCreateInfo setInfo = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
                                             .bindingCount = kBindings, .pBindings = bindings};
  VkDescriptorSetLayout set;
  vkCreateDescriptorSetLayout(device, &setInfo, NULL, &set);
  VkPushConstantRange parameters = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 128};
  VkPipelineLayoutCreateInfo info = {
      VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1, .pSetLayouts = &set,
      .pushConstantRangeCount = 1, .pPushConstantRanges = &parameters};
  VkPipelineLayout layout;
  vkCreatePipelineLayout(device, &info, NULL, &layout);
  return layout;
}

static VkResult compile(VkDevice device, VkPipelineLayout layout, const char* path) {
  static uint32_t words[1 << 20];
  FILE* file = fopen(path, "rb");
  if (!file)
    return VK_ERROR_UNKNOWN;
  VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = fread(words, 1, sizeof words, file), .pCode = words};
  fclose(file);
  VkComputePipelineCreateInfo info = {
      VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = layout,
      .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main"}};
  VkResult result = vkCreateShaderModule(device, &code, NULL, &info.stage.module);
  VkPipeline pipeline;
  return result ? result : vkCreateComputePipelines(device, NULL, 1, &info, NULL, &pipeline);
}

int main(int argc, char** argv) {
  VkApplicationInfo version = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                               .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo instanceInfo = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .pApplicationInfo = &version};
  VkInstance instance;
  VkPhysicalDevice gpu;
  uint32_t count = 1;
  if (vkCreateInstance(&instanceInfo, NULL, &instance) ||
      vkEnumeratePhysicalDevices(instance, &count, &gpu) < 0 || count == 0)
    return kNoDevice;
  VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                   .pQueuePriorities = &(float){1}};
  VkDeviceCreateInfo deviceInfo = {
      VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
      .pEnabledFeatures = &(VkPhysicalDeviceFeatures){.shaderInt64 = VK_TRUE}};
  VkDevice device;
  if (vkCreateDevice(gpu, &deviceInfo, NULL, &device))
    return kNoDevice;
  VkPipelineLayout layout = createLayout(device);
  for (int at = 1; at < argc; ++at) {
    fprintf(stderr, "%s\n", argv[at]);
    if (compile(device, layout, argv[at]))
      return 1;
  }
  return 0;
}
