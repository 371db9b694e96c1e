from .compact_fss import CompactFSSNet as CompactFSSNet
from .dbfnet import DBFNet as DBFNet
from .fss_net import FSSNet as FSSNet
from .resnet_unet import ResNetUNet as ResNetUNet
from .unet_plus_plus import UNetPlusPlus as UNetPlusPlus
from .volume_unet import ChestNet as ChestNet
from .volume_unet import LobesNet as LobesNet
from .volume_unet import VolumeUNet as VolumeUNet
